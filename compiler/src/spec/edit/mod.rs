//! Sets values in a YAML file, and leaves every other byte of it as it is.
//!
//! Anchors and aliases can make an edit show up elsewhere. So each possible edit is tried, the file
//! is read again, and the edit stays only if it has changed just what it should.

mod candidates;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::{Map, Value as Json};

use super::read;
use super::report::{Report, Severity};
use super::value::{Node, Value};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone)]
pub struct YamlFile {
    /// With its byte order mark and its own line endings.
    text: String,
    encoding: &'static Encoding,
}

impl YamlFile {
    /// `None` for bytes that are not text.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
        let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
        Some(Self { text: text.into_owned(), encoding })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> Vec<u8> {
        match self.encoding {
            it if it == UTF_16LE => self.text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => self.text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => self.text.clone().into(),
        }
    }

    /// The file's values, with every scalar as text. Null if it cannot be read.
    pub fn values(&self) -> Json {
        parse(&self.text).map(|(root, _)| tree(&root)).unwrap_or_default()
    }

    /// [`Self::set`] for each JSON pointer in turn, but the file is read far less often.
    pub fn set_all(&mut self, values: &[(&str, &Json)], may_follow: &[String]) -> Vec<bool> {
        if values.len() <= 1 {
            let set = |(pointer, value): &(&str, &Json)| self.set(pointer, value, may_follow);
            return values.iter().map(set).collect();
        }
        if let Some(edited) = self.with_all(values) {
            *self = edited;
            return vec![true; values.len()];
        }
        let (first, second) = values.split_at(values.len() / 2);
        [self.set_all(first, may_follow), self.set_all(second, may_follow)].concat()
    }

    /// Makes the neatest edit for each value. `None` if those do not work together.
    fn with_all(&self, values: &[(&str, &Json)]) -> Option<Self> {
        let (root, plain) = parse(&self.text)?;
        let mut wanted = tree(&root);
        let mut edits = Vec::new();
        for (pointer, value) in values {
            if wanted.pointer(pointer) != Some(&as_text(value)) {
                let path: Vec<_> = pointer.split('/').skip(1).collect();
                wanted = with_value(wanted, &path, value)?;
                edits.push(candidates::to_set(&plain, &root, &path, value).into_iter().next()?);
            }
        }
        edits.sort_by_key(|(range, _)| Reverse(range.start));
        let mut file = self.clone();
        let mut unedited = plain.len() + 1;
        for (range, new) in edits {
            // An alias may need no edit once its anchor has one.
            if range.end >= unedited || plain.get(range.clone())?.starts_with('*') {
                return None;
            }
            unedited = range.start;
            file.text = file.edited(range, &new);
        }
        (file.values() == wanted).then_some(file)
    }

    /// Sets a text or a flag, and makes the mapping that holds it if that is missing. The values at
    /// `may_follow` may change with it. Returns false, and changes nothing, if no edit will do.
    pub fn set(&mut self, pointer: &str, value: &Json, may_follow: &[String]) -> bool {
        let Some((root, plain)) = parse(&self.text) else { return false };
        let path: Vec<_> = pointer.split('/').skip(1).collect();
        let without_followers = |mut tree: Json| {
            for other in may_follow.iter().filter(|other| *other != pointer) {
                tree.pointer_mut(other).map(Json::take);
            }
            tree
        };
        let before = without_followers(tree(&root));
        let Some(wanted) = with_value(before.clone(), &path, value) else { return false };
        if wanted == before {
            return true;
        }
        let edits = candidates::to_set(&plain, &root, &path, value).into_iter();
        let edited = edits.map(|(range, new)| self.edited(range, &new)).find(|edited| {
            parse(edited).is_some_and(|(root, _)| without_followers(tree(&root)) == wanted)
        });
        edited.map(|edited| self.text = edited).is_some()
    }

    /// Removes a key at the top. Returns false, and changes nothing, if no edit will do.
    pub fn remove(&mut self, key: &str) -> bool {
        let Some((root, plain)) = parse(&self.text) else { return false };
        let mut wanted = tree(&root);
        if wanted.as_object_mut().and_then(|top| top.remove(key)).is_none() {
            return true;
        }
        let edits = candidates::to_remove(&plain, &root, key).into_iter();
        let mut edited = edits.map(|range| self.edited(range, ""));
        let edited = edited.find(|text| parse(text).is_some_and(|(root, _)| tree(&root) == wanted));
        edited.map(|edited| self.text = edited).is_some()
    }

    /// `range` and `new` are in terms of the text as it is parsed, which has only line feeds.
    fn edited(&self, range: Range<usize>, new: &str) -> String {
        let start = self.text.len() - self.text.trim_start_matches(BYTE_ORDER_MARK).len();
        let original = |at: usize| {
            let returns = self.text.match_indices('\r').map(|(found, _)| found);
            let pairs = returns.filter(|found| self.text[*found..].starts_with("\r\n"));
            let shifted = pairs.fold(start + at, |at, pair| at + usize::from(pair < at));
            shifted.min(self.text.len())
        };
        let (before, after) =
            (&self.text[..original(range.start)], &self.text[original(range.end)..]);
        let line_end = after.find(['\r', '\n']).map(|at| &after[at..]);
        let ending =
            match line_end.or_else(|| self.text.find(['\r', '\n']).map(|at| &self.text[at..])) {
                Some(rest) if rest.starts_with("\r\n") => "\r\n",
                Some(rest) => &rest[..1],
                None => "\n",
            };
        [before, &new.replace('\n', ending), after].concat()
    }
}

/// The tree, and the text that its spans refer to.
fn parse(text: &str) -> Option<(Node, String)> {
    let mut report = Report::default();
    let root = read::document("", text.as_bytes(), &mut report);
    let plain = report.source_text(root.span).to_string();
    (report.count(Severity::Error) == 0).then_some((root, plain))
}

/// Every scalar is text.
fn tree(node: &Node) -> Json {
    match &node.value {
        Value::List(items) => items.iter().map(tree).collect(),
        Value::Map(entries) => {
            entries.iter().map(|it| (it.key.to_string(), tree(&it.node))).collect()
        }
        _ => node.scalar().into(),
    }
}

fn with_value(mut tree: Json, path: &[&str], value: &Json) -> Option<Json> {
    let mut place = &mut tree;
    for part in path {
        if place.is_null() {
            *place = Map::new().into();
        }
        place = match place {
            Json::Array(items) => items.get_mut(part.parse::<usize>().ok()?)?,
            other => other.as_object_mut()?.entry(*part).or_insert(Json::Null),
        };
    }
    *place = as_text(value);
    Some(tree)
}

fn as_text(value: &Json) -> Json {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned).into()
}
