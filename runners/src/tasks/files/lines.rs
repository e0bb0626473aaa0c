//! Adds, rewrites and removes lines and marked blocks.
//!
//! The text here has one character for each byte of the file, so that any encoding is kept.

use anyhow::Result;
use bootpack_bundle::task::files::{Block, Line, LineTest, Position, RewriteLine};
use regex_lite::Regex;

use super::replace::expand;

pub fn decode(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().copied().map(char::from).collect()
}

pub fn encode(text: &str) -> Vec<u8> {
    text.chars().map(|byte| byte as u8).collect()
}

enum Test {
    Matches(Regex),
    Contains(String),
    Equals(String),
}

impl Test {
    fn new(test: &LineTest) -> Result<Self> {
        Ok(match test {
            LineTest::Matches(pattern) => Self::Matches(Regex::new(pattern)?),
            LineTest::Contains(text) => Self::Contains(decode(text)),
            LineTest::Equals(text) => Self::Equals(decode(text)),
        })
    }

    fn passes(&self, line: &str) -> bool {
        match self {
            Self::Matches(pattern) => pattern.is_match(line),
            Self::Contains(text) => line.contains(text.as_str()),
            Self::Equals(text) => without_ending(line) == text,
        }
    }
}

fn without_ending(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

fn with_ending(mut text: String) -> String {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

fn find(lines: &[&str], first: bool, test: &dyn Fn(&str) -> bool) -> Option<usize> {
    let mut lines = lines.iter();
    if first { lines.position(|line| test(line)) } else { lines.rposition(|line| test(line)) }
}

fn anchor(position: &Position) -> Result<Option<Regex>> {
    Ok(match position {
        Position::Before(pattern) | Position::After(pattern) => Some(Regex::new(pattern)?),
        Position::Start | Position::End => None,
    })
}

pub fn remove_lines(text: &str, test: &LineTest) -> Result<String> {
    let test = Test::new(test)?;
    Ok(text.split_inclusive('\n').filter(|line| !test.passes(line)).collect())
}

pub fn rewrite_line(text: &str, wanted: &RewriteLine) -> Result<String> {
    let pattern = Regex::new(&wanted.pattern)?;
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let found = find(&lines, wanted.first_match, &|line| pattern.is_match(line));
    let Some((index, groups)) = found.and_then(|at| Some((at, pattern.captures(lines[at])?)))
    else {
        return Ok(text.to_owned());
    };
    let line = with_ending(expand(&wanted.line, &groups, |text| decode(text)));
    lines[index] = &line;
    Ok(lines.concat())
}

pub fn put_line(text: &str, wanted: &Line) -> Result<String> {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let line = decode(&wanted.text);
    let is_wanted = |other: &str| without_ending(other) == line;
    let replaces = wanted.replaces.as_ref().map(Test::new).transpose()?;
    let replaced =
        replaces.and_then(|test| find(&lines, wanted.first_match, &|it| test.passes(it)));
    let anchor = anchor(&wanted.position)?.and_then(|pattern| {
        find(&lines, wanted.first_match, &|other| !is_wanted(other) && pattern.is_match(other))
    });
    // With `firstmatch`, Ansible does not look past the anchor for the line itself.
    let searched = anchor.filter(|_| wanted.first_match).unwrap_or(lines.len());
    if let Some(index) = replaced.or_else(|| find(&lines[..searched], false, &is_wanted)) {
        let line = with_ending(line);
        lines[index] = &line;
        return Ok(lines.concat());
    }
    let added = format!("{line}\n");
    match (&wanted.position, anchor) {
        (Position::Start, _) => lines.insert(0, &added),
        (Position::Before(_), Some(index)) => lines.insert(index, &added),
        (_, Some(index)) if lines.get(index + 1).is_some_and(|next| is_wanted(next)) => {}
        // As in Ansible, an anchor that ends the file without a line break does not get one.
        (_, Some(index)) => lines.insert(index + 1, &added),
        (_, None) if text.is_empty() || text.ends_with(['\n', '\r']) => lines.push(&added),
        (_, None) => lines.extend(["\n", &added]),
    }
    Ok(lines.concat())
}

pub fn put_block(text: &str, wanted: &Block) -> Result<String> {
    let mut lines = split_at_any_ending(text);
    let [first, last] = [&wanted.first_line, &wanted.last_line].map(|line| decode(line) + "\n");
    let [start, end] = [&first, &last].map(|marker| find(&lines, false, &|line| line == marker));
    let index = match start.zip(end) {
        Some((start, end)) => {
            lines.drain(start.min(end)..=start.max(end));
            start.min(end)
        }
        None => place_for_block(text, &lines, wanted)?,
    };
    anyhow::ensure!(index <= lines.len(), "the pattern's match ends past the last line");
    let (before, after) = lines.split_at(index);
    let mut edited = before.concat();
    if let Some(previous) = before.last() {
        edited = with_ending(edited);
        if wanted.blank_line_before && *previous != "\n" {
            edited.push('\n');
        }
    }
    if !wanted.text.is_empty() {
        edited.extend([first, with_ending(decode(&wanted.text)), last]);
    }
    if wanted.blank_line_after && after.first().is_some_and(|next| *next != "\n") {
        edited.push('\n');
    }
    Ok(edited + &after.concat())
}

fn place_for_block(text: &str, lines: &[&str], wanted: &Block) -> Result<usize> {
    let Some(pattern) = anchor(&wanted.position)? else {
        return Ok(if wanted.position == Position::Start { 0 } else { lines.len() });
    };
    let is_after = matches!(wanted.position, Position::After(_));
    let line = if wanted.spans_lines {
        let edge = pattern.find(text).map(|it| if is_after { it.end() } else { it.start() });
        edge.map(|edge| text[..edge].matches('\n').count())
    } else {
        find(lines, false, &|line| pattern.is_match(line))
    };
    Ok(line.map_or(lines.len(), |line| line + usize::from(is_after)))
}

/// For blocks, a carriage return alone ends a line too.
fn split_at_any_ending(mut text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let ending = |at: usize| at + if text[at..].starts_with("\r\n") { 2 } else { 1 };
        let (line, rest) = text.split_at(text.find(['\r', '\n']).map_or(text.len(), ending));
        lines.push(line);
        text = rest;
    }
    lines
}
