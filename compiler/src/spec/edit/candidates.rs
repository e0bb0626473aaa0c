//! The edits that might set a value, the neatest first. The caller finds out which of them work.

use std::ops::Range;

use serde_json::Value as Json;

use crate::spec::value::{Entry, Node};

/// A part of the text, and what takes its place.
type Edit = (Range<usize>, String);

/// New keys of a module or a blueprint read best after one of these.
const LEADING_KEYS: [&str; 3] = ["blueprint_name", "source", "id"];

/// A key with its value, in the form for each style of mapping.
struct NewEntry {
    flow: String,
    /// Its lines, without the mapping's indentation.
    block: Vec<String>,
}

pub fn to_set(text: &str, root: &Node, path: &[&str], value: &Json) -> Vec<Edit> {
    // Follows the path as far as the file has it.
    let (mut holder, mut node, mut rest) = (None, root, path);
    while let [part, deeper @ ..] = rest
        && !deeper.is_empty()
    {
        let entry = entry(node, part);
        let item = || node.items().get(part.parse::<usize>().ok()?);
        let Some(inner) = entry.map(|entry| &entry.node).or_else(item) else { break };
        (holder, node, rest) = (entry, inner, deeper);
    }
    let is_json = text.trim_start().starts_with('{');
    let spelled = |value: &Json| match value.as_str() {
        Some(word) if !is_json && needs_no_quotes(word) => word.to_owned(),
        Some(words) if !is_json && words.starts_with("$(") && !words.contains(['\'', '\n']) => {
            let is_plain = !words.contains([',', ':', '#', '{', '}', '[', ']']);
            if is_plain { words.to_owned() } else { format!("'{words}'") }
        }
        _ => value.to_string(),
    };
    let mut edits = Vec::new();
    if let ([key], Some(new)) = (rest, value.as_str())
        && let Some(old) = entry(node, key)
    {
        let range = after_anchor(text, &old.node);
        edits.extend(replace_inside_style(text, range.clone(), &old.node, new));
        edits.push((range, spelled(value)));
    }
    let keys: Vec<_> = rest.iter().map(|key| spelled(&Json::from(*key))).collect();
    edits.extend(additions(text, holder, node, &NewEntry::new(&keys, &spelled(value))));
    edits
}

/// The parts of the text without which the mapping might lack the key: its lines, or its place in braces.
pub fn to_remove(text: &str, mapping: &Node, key: &str) -> Vec<Range<usize>> {
    let Some(old) = entry(mapping, key) else { return Vec::new() };
    let start = old.key_span.start;
    let end = old.node.span.end;
    let lines = start - column(text, start)..text.len().min(line_end(text, end) + 1);
    let with_next_comma = text[end..].find(',').map(|comma| start..end + comma + 1);
    let with_last_comma = text[..start].rfind(',').map(|comma| comma..end);
    [Some(lines), with_next_comma, with_last_comma].into_iter().flatten().collect()
}

impl NewEntry {
    /// Each key but the last holds a mapping with only the next one.
    fn new(keys: &[String], value: &str) -> Self {
        let Some((inner, [])) = keys.split_first() else {
            let Self { flow, block } = Self::new(&keys[1..], value);
            let indented = block.iter().map(|line| format!("  {line}"));
            let block = [format!("{}:", keys[0])].into_iter().chain(indented).collect();
            return Self { flow: format!("{}: {{{flow}}}", keys[0]), block };
        };
        let line = format!("{inner}: {value}");
        Self { flow: line.clone(), block: vec![line] }
    }

    fn lines_after(&self, text: &str, at: usize, indentation: usize) -> Edit {
        let end = line_end(text, at);
        (end..end, self.block.iter().map(|line| format!("\n{:indentation$}{line}", "")).collect())
    }
}

/// `holder` is the entry whose value `mapping` is.
fn additions(text: &str, holder: Option<&Entry>, mapping: &Node, new: &NewEntry) -> Vec<Edit> {
    let Range { start, end } = after_anchor(text, mapping);
    let (written, flow) = (text.get(start..end).unwrap_or_default(), &new.flow);
    if written.starts_with('*') {
        return vec![(start..end, format!("{{<<: {written}, {flow}}}"))];
    }
    let leading = LEADING_KEYS.iter().filter_map(|key| entry(mapping, key));
    let leading =
        leading.filter(|it| holder.is_none() && (start..end).contains(&it.key_span.start));
    if let Some(inside) = written.strip_prefix('{') {
        let separator = match inside.trim_start() {
            rest if rest.starts_with('}') => "",
            rest if rest.len() < inside.len() => ",",
            _ => ", ",
        };
        let after = leading.map(|it| (it.node.span.end..it.node.span.end, format!(", {flow}")));
        return after.chain([(start + 1..start + 1, format!("{flow}{separator}"))]).collect();
    }
    let mut edits: Vec<_> = leading
        .map(|it| new.lines_after(text, it.node.span.start, column(text, it.key_span.start)))
        .collect();
    match holder.map(|holder| holder.key_span.start) {
        Some(key) => {
            let mut below = text[line_end(text, key)..].lines();
            let next =
                below.find(|line| !matches!(line.trim_start().chars().next(), None | Some('#')));
            let own = next.map(|line| line.len() - line.trim_start().len());
            let own = own.filter(|own| *own > column(text, key));
            edits.push(new.lines_after(text, key, own.unwrap_or(column(text, key) + 2)));
        }
        None => edits.push(new.lines_after(text, text.trim_end().len(), 0)),
    }
    edits.extend(mapping.is_null().then(|| (start..end, format!("{{{flow}}}"))));
    edits
}

/// Where a value is written, without its anchor or tag.
fn after_anchor(text: &str, node: &Node) -> Range<usize> {
    let mut written = text.get(node.span.start..node.span.end).unwrap_or_default();
    while written.starts_with(['&', '!']) {
        written = written.trim_start_matches(|c: char| !c.is_whitespace()).trim_start();
    }
    node.span.end - written.len()..node.span.end
}

/// Keeps the quotes that the author chose, or the lines of a block.
fn replace_inside_style(text: &str, range: Range<usize>, old: &Node, new: &str) -> Option<Edit> {
    let (written, value) = (text.get(range.clone())?, old.scalar()?);
    let start = range.start + written.find(value)?;
    (written != value && !written.starts_with('*'))
        .then(|| (start..start + value.len(), new.to_owned()))
}

fn entry<'a>(mapping: &'a Node, key: &str) -> Option<&'a Entry> {
    mapping.entries().iter().find(|entry| &*entry.key == key)
}

fn needs_no_quotes(word: &str) -> bool {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    (word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        || word.starts_with("./")
        || word.starts_with("../"))
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./@=".contains(c))
        && !SPECIAL.contains(&&*word.to_lowercase())
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |length| at + length)
}

fn column(text: &str, at: usize) -> usize {
    text[..at].rsplit('\n').next().unwrap_or_default().len()
}
