//! The one tree that every input format is read into.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::str::FromStr;

/// Bytes of one of the report's sources.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn with(self, range: Range<usize>) -> Self {
        Self { source: self.source, start: range.start, end: range.end }
    }
}

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    /// An unquoted scalar, as typed. Only the setting that reads it knows whether `0644`, `no`
    /// or `1.10` is a mode, a flag or text.
    Bare(Rc<str>),
    Text(Rc<str>),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// Not known until something else is deployed or given.
    Open(Rc<Open>),
    /// Replaces a value whose problem is reported already, so that it causes no further ones.
    Invalid,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Rc<str>,
    pub key_span: Span,
    pub node: Node,
}

#[derive(Debug)]
pub struct Open {
    /// Such as "`vars.region` has no value".
    pub reason: String,
    pub remedy: String,
    /// The value's text, with a mark in place of each part that is not known.
    pub placeholder: String,
}

impl Open {
    /// `name` is short, such as `vars.region`.
    pub fn new(name: &str, reason: String, remedy: String) -> Self {
        // Such a mark means nothing special to a shell, to YAML or in a path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let name: String = name.chars().filter(|c| is_plain(*c)).take(100).collect();
        Self { reason, remedy, placeholder: format!("__placeholder.{name}__") }
    }

    /// Names every value that a string waits for, so that one more run is enough.
    pub fn and<'a>(&self, others: impl Iterator<Item = &'a Self>, placeholder: String) -> Self {
        let (mut reason, mut remedy) = (self.reason.clone(), self.remedy.clone());
        for other in others.take(100) {
            if !reason.contains(&other.reason) {
                reason += &format!("; {}", other.reason);
                remedy += &format!("; {}", other.remedy);
            }
        }
        Self { reason, remedy, placeholder }
    }
}

impl Value {
    pub fn at(self, span: Span) -> Node {
        Node { value: self, span }
    }
}

impl Node {
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Bare(text) | Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        match self.scalar()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "y" | "1" => Some(true),
            "false" | "no" | "off" | "n" | "0" => Some(false),
            _ => None,
        }
    }

    /// Whether this is an unquoted number, such as `0644` or `1.10`, that reads back differently.
    pub fn is_rewritten_number(&self) -> bool {
        let Value::Bare(text) = &self.value else { return false };
        let is_prefixed = |prefix, radix| {
            text.strip_prefix(prefix).is_some_and(|rest| u64::from_str_radix(rest, radix).is_ok())
        };
        match (text.parse::<i64>(), text.parse::<f64>()) {
            (Ok(whole), _) => whole.to_string() != **text,
            (_, Ok(number)) => number.is_finite() && number.to_string() != **text,
            _ if text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('_') => {
                text.replace('_', "").parse::<f64>().is_ok()
            }
            _ => is_prefixed("0b", 2) || is_prefixed("0o", 8) || is_prefixed("0x", 16),
        }
    }

    /// Empty for anything but a list.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// Empty for anything but a mapping.
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().iter().map(|entry| &entry.node))
    }

    /// A key set to null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().find(|entry| &*entry.key == key)?;
        (!entry.node.is_null()).then_some(&entry.node)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.value, Value::Open(_) | Value::Invalid)
    }

    /// What lies in a list and in the lists within it. Anything else is a list of one.
    pub fn flattened(&self) -> Vec<&Node> {
        match &self.value {
            Value::List(items) => items.iter().flat_map(Node::flattened).collect(),
            _ => vec![self],
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bare(_) | Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
            Value::Open(_) | Value::Invalid => "an unknown value",
        }
    }
}

/// Some tools write every JSON number with a fraction, as `5.0`.
pub fn whole_number<T: FromStr>(text: &str) -> Option<T> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

/// Of entries with one key, the last value is kept, in the place of the first.
pub fn merge(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let (mut merged, mut places) = (Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let place = *places.entry(entry.key.clone()).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(present) => *present = entry,
            None => merged.push(entry),
        }
    }
    merged
}
