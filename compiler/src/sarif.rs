//! Problems and findings in SARIF 2.1.0, which code scanning services show beside the lines.

use std::collections::BTreeMap;

use bootpack_bundle::layout::url_segment;
use serde_json::{Value, json};

use crate::text::printable_lines;

pub struct SarifResult {
    pub rule: String,
    pub rule_title: String,
    /// `error`, `warning` or `note`.
    pub level: Value,
    pub message: String,
    pub file: String,
    /// Both count from 1.
    pub line: usize,
    pub column: usize,
    /// The reason for which it is accepted.
    pub accepted: Option<String>,
}

pub fn log(results: &[SarifResult]) -> Value {
    let titles: BTreeMap<_, _> = results.iter().map(|it| (&it.rule, &it.rule_title)).collect();
    let rules =
        titles.iter().map(|(id, title)| json!({"id": id, "shortDescription": {"text": title}}));
    let driver = json!({"name": "bootpack", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "results": Value::from_iter(results.iter().map(result)),
        }],
    })
}

fn result(it: &SarifResult) -> Value {
    let path =
        Vec::from_iter(it.file.trim_start_matches("./").split('/').map(url_segment)).join("/");
    let uri = if path.starts_with('/') { format!("file://{path}") } else { path };
    let region = json!({"startLine": it.line.max(1), "startColumn": it.column.max(1)});
    let accepted =
        it.accepted.iter().map(|reason| json!({"kind": "inSource", "justification": reason}));
    json!({
        "ruleId": it.rule,
        "level": it.level,
        "message": {"text": as_text(&it.message)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        "suppressions": Value::from_iter(accepted),
    })
}

/// In a message, brackets would make a link, and braces an argument.
fn as_text(message: &str) -> String {
    let mut text = String::new();
    for c in printable_lines(message).chars() {
        match c {
            '[' | ']' | '\\' => text.push('\\'),
            '{' | '}' => text.push(c),
            _ => {}
        }
        text.push(c);
    }
    text
}
