//! YAML as Ansible reads it, which is YAML 1.1: `yes` is true, `0644` is 420 and `0o644` is text.

use std::sync::LazyLock;

use anyhow::Result;
use bootpack_bundle::task::NodeFact;
use regex::Regex;

use super::needs_ansible::{at_line, leave, needs_ansible};
use super::value::Value;
use crate::spec::playbook_yaml::{self, Node, Span, Value as Raw};

pub struct Document {
    pub root: Node,
    text: String,
    line_ends: Vec<usize>,
    /// Ansible first tries to read a text as JSON, where `1e3` is a number.
    is_json: bool,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        static UNREAD: LazyLock<Regex> = LazyLock::new(|| {
            // Besides the tags: what YAML 1.1 forbids or takes for a line break, and our own mark.
            let characters = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029]";
            let pattern = format!(r"!!(int|float|bool|null)\s|{characters}|{}", NodeFact::MARK);
            Regex::new(&pattern).expect("a fixed pattern")
        });
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let unread = |at, reason| at_line(line_at(&line_ends, at), Err(needs_ansible(reason)));
        if let Some(found) = UNREAD.find(&text) {
            return unread(
                found.start(),
                format!("{:?} is not compiled", found.as_str().trim_end_matches(' ')),
            );
        }
        match playbook_yaml::parse(&text) {
            Ok(root) => {
                let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
                Ok(Self { root, text, line_ends, is_json })
            }
            Err((at, message)) => unread(at, message),
        }
    }

    pub fn line(&self, span: Span) -> u32 {
        line_at(&self.line_ends, span.start)
    }

    pub fn value(&self, node: &Node) -> Result<Value> {
        let value = match &node.value {
            Raw::Bare(text) => match text.parse() {
                Ok(number) if self.is_json && text.contains(['e', 'E']) => Ok(Value::Float(number)),
                _ => plain_scalar(text),
            },
            Raw::Text(text) => Ok(Value::Text(self.without_added_line_end(text, node).to_owned())),
            Raw::List(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<_>>().map(Value::List)
            }
            Raw::Map(_) => self.entries(node).map(Value::Map),
            Raw::Null | Raw::Open(_) | Raw::Invalid => Ok(Value::Null),
        };
        at_line(self.line(node.span), value)
    }

    fn entries(&self, mapping: &Node) -> Result<Vec<(String, Value)>> {
        // What `<<` merges comes from earlier in the text, and Ansible lists it first.
        let mut entries: Vec<_> = mapping.entries().iter().collect();
        entries.sort_by_key(|entry| entry.key_span.start);
        let entries = entries.into_iter().map(|entry| {
            let is_quoted = self.text[entry.key_span.start..].starts_with(['"', '\'']);
            if !is_quoted && !matches!(plain_scalar(&entry.key)?, Value::Text(_)) {
                leave!("the key `{}` is not text unless it is quoted", entry.key);
            }
            Ok((entry.key.to_string(), self.value(&entry.node)?))
        });
        entries.collect()
    }

    /// The parser ends a block of text with a line break even where the file ends without one.
    fn without_added_line_end<'t>(&self, text: &'t str, node: &Node) -> &'t str {
        let last_line = self.text.rsplit('\n').next().unwrap_or_default().trim_start();
        let is_at_end = !last_line.is_empty() && node.span.end >= self.text.len();
        text.strip_suffix('\n').filter(|it| is_at_end && it.ends_with(last_line)).unwrap_or(text)
    }
}

fn line_at(line_ends: &[usize], offset: usize) -> u32 {
    line_ends.partition_point(|&end| end < offset) as u32 + 1
}

fn plain_scalar(text: &str) -> Result<Value> {
    static KINDS: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = [
            r"(?<whole>[-+]?(0b[01_]+|0x[[:xdigit:]_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*))",
            r"(?<fraction>([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?)",
            r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
            r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}[Tt \t]+[0-9]{1,2}:.*|=|<<",
        ];
        Regex::new(&format!("^({})$", kinds.join("|"))).expect("a fixed pattern")
    });
    let value = match text {
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Value::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Value::Bool(false))
        }
        "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        _ => match KINDS.captures(text) {
            None => Some(Value::Text(text.to_owned())),
            Some(kind) if kind.name("whole").is_some() => integer(text).map(Value::Integer),
            Some(kind) if kind.name("fraction").is_some() => {
                text.replace('_', "").parse().ok().map(Value::Float)
            }
            Some(_) => None,
        },
    };
    value.ok_or_else(|| needs_ansible(format!("`{text}` is compiled only if it is quoted")))
}

fn integer(text: &str) -> Option<i64> {
    let digits = text.trim_start_matches(['-', '+']).replace('_', "");
    let size = if let Some(bits) = digits.strip_prefix("0b") {
        i64::from_str_radix(bits, 2).ok()
    } else if let Some(hex) = digits.strip_prefix("0x") {
        i64::from_str_radix(hex, 16).ok()
    } else if digits.starts_with('0') {
        i64::from_str_radix(&digits, 8).ok()
    } else {
        // `1:30` is in base 60.
        let add = |sum: i64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
        digits.split(':').try_fold(0, add)
    };
    size.map(|size| if text.starts_with('-') { -size } else { size })
}
