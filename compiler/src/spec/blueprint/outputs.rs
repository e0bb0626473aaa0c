//! What a reference to another module's output stands for, beyond what the command line gives.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::spec::value::{Entry, Node, Span, Value};

/// Every function that changes text also changes these, and then the mark is no longer found.
pub const MARK_START: &str = " \u{1}aZ\"";
pub const MARK_END: &str = "\u{2} ";

/// By the way to them, such as `share.network_storage.server_ip`.
pub type KnownOutputs = HashMap<String, Json>;

#[derive(Default)]
pub enum Outputs {
    #[default]
    Unknown,
    Known(KnownOutputs),
    /// Each is a text that names it.
    Marked,
}

impl Outputs {
    /// The value of the leading names in `MODULE.OUTPUT.KEY…`, and how many of the names that took.
    pub fn resolve(&self, names: &[&str], span: Span) -> Option<(Node, usize)> {
        match self {
            Self::Unknown => None,
            Self::Known(known) => (2..=names.len())
                .rev()
                .find_map(|used| Some((node_of(known.get(&names[..used].join("."))?, span), used))),
            Self::Marked => {
                let mark = format!("{MARK_START}{}{MARK_END}", names.join("."));
                Some((Value::Text(mark.into()).at(span), names.len()))
            }
        }
    }
}

fn node_of(json: &Json, span: Span) -> Node {
    let entry = |(key, value): (&String, _)| Entry {
        key: key.as_str().into(),
        key_span: span,
        node: node_of(value, span),
    };
    let value = match json {
        Json::Null => Value::Null,
        Json::String(text) => Value::Text(text.as_str().into()),
        Json::Array(items) => Value::List(items.iter().map(|item| node_of(item, span)).collect()),
        Json::Object(entries) => Value::Map(entries.iter().map(entry).collect()),
        other => Value::Bare(other.to_string().into()),
    };
    value.at(span)
}
