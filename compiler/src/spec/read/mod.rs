//! Files and command-line values, read into trees.

mod causes;
mod heredocs;
pub mod json;
mod lenient;
mod syntax_error;
mod tfvars;
pub mod yaml;
mod yaml_events;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use encoding_rs::{Encoding, UTF_8};

use self::syntax_error::SyntaxError;
use super::limits;
use super::report::Report;
use super::value::{Node, Span, Value};
use crate::spec::codes;

/// Reads a file, or standard input for `-`. Only a failure to get its bytes is an `Err`.
pub fn file(path: &Path, report: &mut Report) -> Result<Node> {
    let name = path.display().to_string();
    let bytes =
        bounded_bytes(path).with_code(codes::UNREADABLE_SPEC, || format!("cannot read {name}"))?;
    Ok(document(&name, &bytes, report))
}

/// The value in a file: what a `.json`, `.yaml` or `.yml` file says, and the text of any other.
pub fn value_in(path: &Path, report: &mut Report) -> Result<Node> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ["json", "yaml", "yml"].iter().any(|it| ending == *it) {
        return file(path, report);
    }
    let name = path.display().to_string();
    let cannot_read = || format!("cannot read {name}");
    let bytes = bounded_bytes(path).with_code(codes::UNREADABLE_SPEC, cannot_read)?;
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    ensure_with!(!is_malformed, codes::UNREADABLE_SPEC, "{name} is not UTF-8 text");
    // Editors and `echo` end even a single word with a line break.
    let line = Some(text.trim_end_matches(['\r', '\n'])).filter(|it| !it.contains('\n'));
    Ok(Value::Text(line.unwrap_or(&text).into()).at(report.add_source(&name, &text)))
}

/// Parses the bytes of a file. The ending of `name` tells the format, or else the content does.
pub fn document(name: &str, bytes: &[u8], report: &mut Report) -> Node {
    let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, malformed) = encoding.decode_with_bom_removal(bytes);
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    };
    let whole = report.add_source(name, &text);

    let not_text = text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' });
    if let Some(at) = not_text {
        let span = whole.with(at..at + 1);
        let message = format!("the file is not {} text", encoding.name());
        let hint = "save it as UTF-8, or as UTF-16 with a byte order mark";
        return SyntaxError { code: codes::UNREADABLE_SPEC, span, message, hint }.report(report);
    }
    let extension =
        Path::new(name).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let parsed = match extension.to_ascii_lowercase().as_str() {
        "json" => json::parse(&text, whole, report),
        "tfvars" => tfvars::parse(&text, whole, report),
        _ if tfvars::looks_like(&text) => tfvars::parse(&text, whole, report),
        _ => json_or_yaml(&text, whole, report),
    };
    parsed.unwrap_or_else(|error| error.report(report))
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
    match json::parse(text, span, report) {
        Err(error) if error.code == codes::SPEC_SYNTAX => yaml::parse(text, span, report),
        parsed => parsed,
    }
}

fn bounded_bytes(path: &Path) -> Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure_with!(
        bytes.len() as u64 <= limits::FILE_BYTES,
        codes::SPEC_OVER_LIMIT,
        "it is over the limit of {} MiB; move large content into files and name them with `source`",
        limits::FILE_BYTES >> 20
    );
    Ok(bytes)
}
