//! Searches one file, or one step's definition, for findings.

use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Content, Step};
use serde_json::Value;

use super::downloads::ScriptDownload;
use super::findings::{self, Finding, Kind, Matches, Unread};
use super::{Bundle, READABLE_BYTES, as_text};

/// A NUL this early marks binary data.
const BINARY_TEST_BYTES: usize = 8000;
/// How far past [`READABLE_BYTES`] a piece may run, to end with a whole command.
const LONGEST_COMMAND: u64 = 1 << 20;
/// Larger text is searched, but left out of the page.
const SHOWN_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Searched {
    pub findings: Vec<Finding>,
    pub urls: Vec<String>,
    pub packages: Vec<String>,
    pub unpinned: Vec<ScriptDownload>,
    pub stubs: Vec<CarriedStub>,
}

/// A file that is the stub of another bundle.
pub struct CarriedStub {
    pub step: String,
    pub path: String,
    pub stub: Stub,
}

impl Searched {
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.urls.extend(other.urls);
        self.packages.extend(other.packages);
        self.unpinned.extend(other.unpinned);
        self.stubs.extend(other.stubs);
    }

    /// Roughly what its lines take in a report.
    pub fn printed_bytes(&self) -> usize {
        let findings = self.findings.iter().map(|found| found.place() + found.title + found.why);
        let lines = findings.chain(self.unpinned.iter().map(ScriptDownload::line));
        let names = self.urls.iter().chain(&self.packages).map(String::len);
        lines.map(|line| line.len()).chain(names).sum()
    }

    fn unread(why: Unread, step: &Step, path: &str) -> Self {
        Self { findings: vec![Finding::unread(why, &step.id, Some(path))], ..Self::default() }
    }
}

/// Also returns the file's text, if it is text and not too large to show.
pub fn file(
    bundle: &Bundle,
    step: &Step,
    is_script: bool,
    path: &str,
    content: &Content,
) -> Result<(Searched, Option<String>)> {
    let Some((_, size)) = content.measure() else { return Ok(Default::default()) };
    let Some(start) = bundle.start_of(content)? else {
        return Ok((Searched::unread(Unread::Forbidden, step, path), None));
    };
    let is_whole = start.len() as u64 == size;
    let is_binary = start.iter().take(BINARY_TEST_BYTES).any(|&byte| byte == 0);
    if is_binary && !is_script && !start.starts_with(b"#!") {
        let large = (!is_whole).then(|| Searched::unread(Unread::LargeData, step, path));
        return Ok((large.unwrap_or_default(), None));
    }
    let (mut searched, has_binary_part) = match is_whole {
        true => pieces(bundle, step, path, &start[..])?,
        false => pieces(bundle, step, path, BufReader::new(bundle.reader(content)?))?,
    };
    if has_binary_part && is_script {
        searched.extend(Searched::unread(Unread::Program, step, path));
    } else if has_binary_part {
        searched.findings.retain(|finding| finding.kind != Kind::HiddenCharacters);
        if !is_whole {
            searched.extend(Searched::unread(Unread::LargeData, step, path));
        }
    }
    let text = as_text(&start).filter(|_| is_whole);
    let stub = text.and_then(|text| Stub::parse(text.as_bytes()));
    let carried = |stub| CarriedStub { step: step.id.clone(), path: path.to_owned(), stub };
    searched.stubs.extend(stub.map(carried));
    Ok((searched, text.filter(|text| text.len() <= SHOWN_BYTES).map(str::to_owned)))
}

/// Searches up to the end, or through the first piece with binary data. Says whether there was one.
fn pieces(
    bundle: &Bundle,
    step: &Step,
    path: &str,
    mut reader: impl BufRead,
) -> Result<(Searched, bool)> {
    let mut searched = Searched::default();
    let mut lines_before = 0;
    let mut piece = Vec::new();
    while reader.by_ref().take(READABLE_BYTES).read_to_end(&mut piece)? > 0 {
        let mut rest = reader.by_ref().take(LONGEST_COMMAND);
        while rest.read_until(b'\n', &mut piece)? > 0 && piece.ends_with(b"\\\n") {}
        // A stray byte must not hide a script, or text in another encoding, from the search.
        // The proxy's password is one finding, however many configs repeat it.
        let decoded = String::from_utf8_lossy(&piece);
        let text = bundle.without_own_password(&decoded);
        searched.extend(search(&text, step, Some(path), lines_before));
        if piece.contains(&0) {
            return Ok((searched, true));
        }
        lines_before += text.matches('\n').count();
        piece.clear();
    }
    Ok((searched, false))
}

/// Searches a step's arguments, environment and the like.
pub fn definition(step: &Step) -> Result<Searched> {
    Ok(search(&as_lines(&serde_json::to_value(&step.action)?), step, None, 0))
}

fn search(text: &str, step: &Step, file: Option<&str>, lines_before: usize) -> Searched {
    let Matches { found, packages } = findings::search(text);
    let mut searched = Searched {
        urls: findings::urls(text).collect(),
        packages: packages.into_iter().map(Into::into).collect(),
        ..Searched::default()
    };
    for (kind, line) in found {
        let mut finding = Finding::new(kind, &step.id, file, file.and(Some(lines_before + line)));
        if matches!(kind, Kind::Download | Kind::PipedDownload | Kind::PackageInstall) {
            finding.command = findings::command_at(text, line);
        }
        if matches!(kind, Kind::Download | Kind::PipedDownload) {
            searched.unpinned.push(ScriptDownload::new(&finding));
        }
        searched.findings.push(finding);
    }
    searched
}

/// Every string of an action but its files' content, as `NAME=VALUE` lines.
fn as_lines(value: &Value) -> String {
    match value {
        Value::Object(fields) => (fields.iter())
            .filter(|(name, value)| {
                !(matches!(name.as_str(), "content" | "secrets" | "bundle") && value.is_object())
            })
            .map(|(name, value)| match value.as_str() {
                Some(text) => format!("{name}={text}\n"),
                None => as_lines(value),
            })
            .collect(),
        Value::Array(items) => items.iter().map(as_lines).collect::<Vec<_>>().join(" ") + "\n",
        Value::String(text) => text.clone(),
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
    }
}
