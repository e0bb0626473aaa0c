//! What ansible-core 2.18 and earlier make of the text that a string of a playbook yields.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::Names;
use crate::lower::playbooks::needs_ansible::leave;
use crate::lower::playbooks::value::Value;

/// A template that only names a variable yields a number or a null as it is, unless that is itself
/// the result of a template.
pub fn plain_variable(template: &str, names: &dyn Names) -> Option<Value> {
    let template = template.strip_suffix('\n').unwrap_or(template);
    let name = template.strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let is_plain =
        |value: &&Value| !matches!(value, Value::Text(_) | Value::List(_) | Value::Map(_));
    names.written(name).filter(is_plain).cloned()
}

/// What a text becomes, if it does not stay text.
pub fn converted(text: &str) -> Result<Option<Value>> {
    Ok(match text {
        "True" => Some(Value::Bool(true)),
        "False" => Some(Value::Bool(false)),
        _ if text.starts_with(['[', '{']) && may_be_python_literal(text) => leave!(
            "templated text that looks like a list or a mapping is turned into one: build the \
             value and add `| to_json`, or use the `template` module"
        ),
        _ => None,
    })
}

/// Whether the text has only tokens that a literal can have. Their order is not looked at.
fn may_be_python_literal(text: &str) -> bool {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = [
            r"[\s\[\]{}(),:.+\-\\]|#[^\n]*|[0-9][0-9a-zA-Z_]*(?:\.[0-9a-zA-Z_]*)?",
            r"True|False|None|true|false|null|set",
            r#"[rRbBuU]*(?:""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"#,
        ];
        Regex::new(&format!("(?s)^(?:{})*$", tokens.join("|"))).expect("a fixed pattern")
    });
    TOKENS.is_match(text)
}
