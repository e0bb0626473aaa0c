//! The values that Ansible works with.

use bootpack_bundle::task::NodeFact;

/// The value of `omit`. It looks like a node fact, so that a template can only pass it on.
pub const OMIT: &str = "⟦ansible_omit⟧";

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    /// In the order of the playbook.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// As Python's `str` writes a scalar.
    pub fn scalar_text(&self) -> Option<String> {
        match self {
            Self::Bool(true) => Some("True".to_owned()),
            Self::Bool(false) => Some("False".to_owned()),
            Self::Integer(number) => Some(number.to_string()),
            // Outside this range Python writes an exponent.
            Self::Float(number) if *number == 0.0 || (1e-4..1e16).contains(&number.abs()) => {
                Some(format!("{number:?}"))
            }
            Self::Text(text) => Some(text.clone()),
            Self::Null | Self::Float(_) | Self::List(_) | Self::Map(_) => None,
        }
    }

    /// As Python's `str` writes any value, unless that differs between versions of Ansible.
    pub fn python_text(&self) -> Option<String> {
        let joined = |parts: Option<Vec<String>>| parts.map(|parts| parts.join(", "));
        match self {
            Self::List(items) => {
                Some(format!("[{}]", joined(items.iter().map(Self::python_literal).collect())?))
            }
            Self::Map(entries) => {
                let entry = |(key, value): &(String, Self)| {
                    Some(format!("{}: {}", python_string(key)?, value.python_literal()?))
                };
                Some(format!("{{{}}}", joined(entries.iter().map(entry).collect())?))
            }
            _ => self.scalar_text(),
        }
    }

    fn python_literal(&self) -> Option<String> {
        match self {
            Self::Null => Some("None".to_owned()),
            Self::Text(text) => python_string(text),
            _ => self.python_text(),
        }
    }

    /// As Ansible reads a keyword or an argument of type `bool`.
    pub fn as_flag(&self) -> Option<bool> {
        match self.scalar_text()?.trim().to_lowercase().as_str() {
            "y" | "yes" | "on" | "1" | "true" | "t" => Some(true),
            "n" | "no" | "off" | "0" | "false" | "f" => Some(false),
            _ => None,
        }
    }

    /// Whether some text in it has the placeholder of a fact that only the node knows.
    pub fn has_node_fact(&self) -> bool {
        self.has_text(&|text| text.contains(NodeFact::MARK))
    }

    /// Whether some text or key in it passes the test.
    pub fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Text(text) => test(text),
            Self::List(items) => items.iter().any(|item| item.has_text(test)),
            Self::Map(entries) => {
                entries.iter().any(|(key, value)| test(key) || value.has_text(test))
            }
            Self::Null | Self::Bool(_) | Self::Integer(_) | Self::Float(_) => false,
        }
    }
}

/// Only for text that Python writes with no escapes.
fn python_string(text: &str) -> Option<String> {
    let is_plain = |c: char| matches!(c, ' '..='~') && !matches!(c, '\'' | '\\');
    text.chars().all(is_plain).then(|| format!("'{text}'"))
}
