//! Files and command-line values, read into trees.

mod causes;
mod heredocs;
pub mod json;
pub mod lenient;
mod tfvars;
mod yaml;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

use super::limits;
use super::report::{Report, quoted};
use super::value::{Entry, Node, Span, Value};

/// A fault that ends the reading of a file.
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
    pub hint: &'static str,
}

impl SyntaxError {
    fn over_limit(span: Span, message: String) -> Self {
        Self { span, message, hint: "move large content into files and name them with `source`" }
    }

    fn report(self, report: &mut Report) -> Node {
        let cause = causes::likely(&report.source_text(self.span), self.span.start);
        report.error(self.span, self.message).hint(cause.as_deref().unwrap_or(self.hint));
        Value::Invalid.at(self.span)
    }
}

/// Reads a file, or standard input for `-`. Only a failure to get its bytes is an `Err`.
pub fn file(path: &Path, report: &mut Report) -> Result<Node> {
    let name = path.display().to_string();
    let bytes = bounded_bytes(path).with_context(|| format!("cannot read {name}"))?;
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, malformed) = encoding.decode_with_bom_removal(&bytes);
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    };
    let whole = report.add_source(&name, &text);

    let not_text = text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' });
    if let Some(at) = not_text {
        let span = whole.with(at..at + 1);
        let message = format!("the file is not {} text", encoding.name());
        let hint = "save it as UTF-8, or as UTF-16 with a byte order mark";
        return Ok(SyntaxError { span, message, hint }.report(report));
    }
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let parsed = match extension.to_ascii_lowercase().as_str() {
        "json" => json::parse(&text, whole, report),
        "tfvars" => tfvars::parse(&text, whole, report),
        _ if tfvars::looks_like(&text) => tfvars::parse(&text, whole, report),
        _ => json_or_yaml(&text, whole, report),
    };
    Ok(parsed.unwrap_or_else(|error| error.report(report)))
}

/// The value in `NAME=VALUE`: YAML if it starts like a list, a mapping or a quoted string, and
/// otherwise exactly what was typed.
pub fn argument(text: &str, span: Span, report: &mut Report) -> Node {
    if text.starts_with(['[', '{', '"', '\'']) {
        json_or_yaml(text, span, report).unwrap_or_else(|error| error.report(report))
    } else {
        Value::Bare(text.into()).at(span)
    }
}

/// YAML parsers refuse some JSON, such as tabs for indentation and surrogate pairs.
fn json_or_yaml(text: &str, span: Span, report: &mut Report) -> Result<Node, SyntaxError> {
    json::parse(text, span, report).or_else(|_| yaml::parse(text, span, report))
}

fn bounded_bytes(path: &Path) -> Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limits::FILE_BYTES,
        "it is over the limit of {} MiB; move large content into files and name them with `source`",
        limits::FILE_BYTES >> 20
    );
    Ok(bytes)
}

/// Reports and drops each entry whose key came before.
pub fn without_duplicates(mut entries: Vec<Entry>, report: &mut Report) -> Vec<Entry> {
    let mut first_spans = HashMap::new();
    entries.retain(|entry| match first_spans.get(&entry.key) {
        Some(&first) => {
            duplicate(&entry.key, first, entry.key_span, report);
            false
        }
        None => first_spans.insert(entry.key.clone(), entry.key_span).is_none(),
    });
    entries
}

pub fn duplicate(key: &str, first: Span, again: Span, report: &mut Report) {
    let hint = format!("it is first set on line {}; keep one of the two", report.line_of(first));
    report.error(again, format!("duplicate key {}", quoted(key))).hint(hint);
}
