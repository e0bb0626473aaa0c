//! The Toolkit's three functions, and those of Terraform's that blueprints often use.

use std::path::Path;

use hcl_edit::expr::FuncCall;

use super::Evaluator;
use crate::spec::codes;
use crate::spec::limits;
use crate::spec::value::{Node, Span, Value, merge};

/// Each with how it is called.
const FUNCTIONS: &[(&str, &str)] = &[
    ("concat", "concat(LIST, …)"),
    ("file", "file(PATH)"),
    ("flatten", "flatten(LIST)"),
    ("ghpc_stage", "ghpc_stage(PATH)"),
    ("join", "join(SEPARATOR, LIST)"),
    ("jsonencode", "jsonencode(VALUE)"),
    ("length", "length(LIST)"),
    ("lower", "lower(TEXT)"),
    ("merge", "merge(MAPPING, …)"),
    ("templatefile", "templatefile(PATH, MAPPING)"),
    ("tostring", "tostring(VALUE)"),
    ("trimspace", "trimspace(TEXT)"),
    ("upper", "upper(TEXT)"),
];

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &FuncCall, span: Span) -> Node {
        let name = call.name.name.as_str();
        let known = FUNCTIONS.iter().find(|(known, _)| *known == name);
        let is_allowed = self.scope.reads_files() || !matches!(name, "file" | "templatefile");
        let Some((_, usage)) = known.filter(|_| is_allowed && call.name.namespace.is_empty())
        else {
            return self.scope.left_to_terraform(&format!("{name}()"), span);
        };
        let mut args: Vec<_> = call.args.iter().map(|arg| self.evaluate(arg)).collect();
        if call.args.expand_final()
            && let Some(last) = args.pop_if(|last| !last.is_unknown())
        {
            args.extend_from_slice(last.items());
        }
        let unknown = match name {
            "concat" | "flatten" => None,
            "merge" => args.iter().find(|arg| arg.is_unknown()),
            _ => args.iter().find_map(|arg| to_json(arg).err()),
        };
        if let Some(unknown) = unknown {
            return unknown.clone();
        }
        if !matches!(name, "concat" | "flatten" | "length" | "merge") {
            args.iter().for_each(|arg| self.scope.report().warn_of_rewritten_numbers(arg));
        }
        match (name, args.first().and_then(Node::scalar), &args[..]) {
            ("file", Some(path), [_]) => return self.file(path, span),
            ("templatefile", Some(path), [_, variables @ Node { value: Value::Map(_), .. }]) => {
                return self.template_file(path, variables, span);
            }
            _ => {}
        }
        match apply(name, &args, self.scope.folder()) {
            Some(value) => self.scope.counted(value.at(span), span),
            None => self.scope.stand_in_for_call(name, &args, span).unwrap_or_else(|| {
                let message = format!("{name}() cannot take these arguments");
                self.scope.fail(
                    codes::BAD_EXPRESSION,
                    span,
                    message,
                    &format!("call it as {usage}"),
                )
            }),
        }
    }
}

fn apply(name: &str, args: &[Node], folder: &Path) -> Option<Value> {
    let is_list = |node: &Node| matches!(node.value, Value::List(_)) || node.is_unknown();
    let text = match (name, args) {
        ("flatten", [list]) if is_list(list) => {
            return Some(Value::List(list.flattened().into_iter().cloned().collect()));
        }
        ("concat", lists) if lists.iter().all(is_list) => {
            let parts = lists.iter().flat_map(|list| match &list.value {
                Value::List(items) => items.as_slice(),
                _ => std::slice::from_ref(list),
            });
            return Some(Value::List(parts.cloned().collect()));
        }
        ("merge", maps) if maps.iter().all(|m| matches!(m.value, Value::Map(_) | Value::Null)) => {
            return Some(Value::Map(merge(maps.iter().flat_map(Node::entries).cloned())));
        }
        ("length", [value]) => {
            let characters = value.scalar().map_or(0, |text| text.chars().count());
            let length = characters + value.items().len() + value.entries().len();
            return Some(Value::Bare(length.to_string().into()));
        }
        ("join", [separator, list]) if is_list(list) => {
            let separator = separator.scalar()?;
            let parts = list.items().iter().map(Node::scalar).collect::<Option<Vec<_>>>()?;
            (separator.len() * parts.len() <= limits::EXPANDED_BYTES)
                .then(|| parts.join(separator))?
        }
        ("ghpc_stage", [path]) => folder.join(path.scalar()?).to_str()?.to_owned(),
        ("jsonencode", [value]) => encode(to_json(value).ok()?),
        ("lower", [text]) => text.scalar()?.to_lowercase(),
        ("upper", [text]) => text.scalar()?.to_uppercase(),
        ("trimspace", [text]) => text.scalar()?.trim().to_owned(),
        ("tostring", [value]) => value.scalar()?.to_owned(),
        _ => return None,
    };
    Some(Value::Text(text.into()))
}

/// The value with the types that Terraform would see. An `Err` is its first unknown part.
pub(super) fn to_json(node: &Node) -> Result<serde_json::Value, &Node> {
    Ok(match &node.value {
        Value::Null => serde_json::Value::Null,
        Value::Bare(text) => serde_json::from_str(text).unwrap_or_else(|_| (**text).into()),
        Value::Text(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Value::Map(entries) => {
            let pairs = entries.iter().map(|entry| Ok((&*entry.key, to_json(&entry.node)?)));
            pairs.collect::<Result<_, &Node>>()?
        }
        Value::Open(_) | Value::Invalid => return Err(node),
    })
}

/// Byte for byte as Terraform does, so that both give the same bundle.
fn encode(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", c as u32));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_string(), escape)
}
