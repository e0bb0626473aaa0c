//! Compiles `assert`, `fail` and `debug`. What they say is settled here, and the VM repeats it.

use anyhow::Result;
use bootpack_bundle::task::Operation;

use super::arguments::Arguments;
use super::jinja::{self, Names};
use super::needs_ansible::leave;
use super::syntax::one_or_more;
use super::value::Value;
use super::variables::Variables;

/// `conditions` are those of `that`, which are expressions and so were not evaluated as templates.
pub fn assert(
    conditions: &[Value],
    arguments: &mut Arguments,
    variables: &Variables,
) -> Result<Operation> {
    let failure = text_message(arguments, &["fail_msg", "msg"])?;
    let success = text_message(arguments, &["success_msg"])?;
    arguments.flag(&["quiet"])?;
    if conditions.is_empty() {
        leave!("`assert` lacks `that`");
    }
    for condition in conditions {
        if !variables.hold([condition])? {
            let condition = condition.scalar_text().unwrap_or_default();
            return Ok(Operation::Fail(failure.unwrap_or(format!("`{condition}` does not hold"))));
        }
    }
    Ok(Operation::Print(success.unwrap_or("all the conditions hold".to_owned())))
}

pub fn fail(arguments: &mut Arguments) -> Result<Operation> {
    Ok(Operation::Fail(message(arguments, &["msg"])?.unwrap_or("the playbook gave up".to_owned())))
}

/// Nothing if the message needs more `-v` than the runner has.
pub fn debug(
    arguments: &mut Arguments,
    variables: &Variables,
    verbosity: i64,
) -> Result<Option<Operation>> {
    let text = match (message(arguments, &["msg"])?, arguments.text(&["var"])?) {
        (Some(_), Some(_)) => leave!("`debug` has both `msg` and `var`"),
        (None, Some(name))
            if name.chars().all(|c| c.is_alphanumeric() || c == '_')
                && variables.get(&name).is_none() =>
        {
            format!("{name} is not defined")
        }
        (None, Some(name)) => format!("{name}: {}", shown(&jinja::expression(&name, variables)?)),
        (text, None) => text.unwrap_or_default(),
    };
    let needed = arguments.integer(&["verbosity"])?.unwrap_or(0);
    Ok((needed <= verbosity).then_some(Operation::Print(text)))
}

fn message(arguments: &mut Arguments, names: &[&str]) -> Result<Option<String>> {
    Ok(arguments.raw(names)?.as_ref().map(lines))
}

/// `assert` fails on any other message, even if its conditions hold.
fn text_message(arguments: &mut Arguments, names: &[&str]) -> Result<Option<String>> {
    let Some(value) = arguments.raw(names)? else { return Ok(None) };
    if !one_or_more(value.clone()).iter().all(|line| matches!(line, Value::Text(_))) {
        leave!("`{}` of `assert` is compiled only if it is text", names[0]);
    }
    Ok(Some(lines(&value)))
}

fn lines(message: &Value) -> String {
    match message {
        Value::List(lines) => lines.iter().map(shown).collect::<Vec<_>>().join("\n"),
        value => shown(value),
    }
}

fn shown(value: &Value) -> String {
    let members: Vec<_> = match value {
        Value::List(items) => items.iter().map(shown).collect(),
        Value::Map(entries) => entries.iter().map(|(k, v)| format!("{k}: {}", shown(v))).collect(),
        Value::Float(number) => return format!("{number:?}"),
        _ => return value.scalar_text().unwrap_or("null".to_owned()),
    };
    let members = members.join(", ");
    if matches!(value, Value::List(_)) { format!("[{members}]") } else { format!("{{{members}}}") }
}
