//! Problems and findings in SARIF 2.1.0, which code scanning services show beside the lines.

use std::collections::BTreeMap;

use bootpack_bundle::layout::url_segment;
use serde_json::{Value, json};

use crate::text::printable_lines;

pub struct SarifResult {
    pub rule: String,
    pub rule_title: String,
    pub rule_help: String,
    /// `error`, `warning` or `note`.
    pub level: Value,
    pub message: String,
    pub file: String,
    /// Both count from 1.
    pub line: usize,
    pub column: usize,
}

pub fn log(results: &[SarifResult]) -> Value {
    let rules: BTreeMap<_, _> = results.iter().map(|result| (&result.rule, result)).collect();
    // GitHub asks for all three texts.
    let rules = rules.values().map(|result| {
        json!({
            "id": result.rule,
            "shortDescription": {"text": result.rule_title},
            "fullDescription": {"text": result.rule_help},
            "help": {"text": result.rule_help},
        })
    });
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
    let line = it.line.max(1);
    let region = json!({"startLine": line, "startColumn": it.column.max(1), "endLine": line});
    json!({
        "ruleId": it.rule,
        "level": it.level,
        "message": {"text": as_text(&it.message)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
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
