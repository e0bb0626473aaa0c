//! Evaluates Jinja as Ansible does, or says why it cannot.
//!
//! minijinja does the evaluating. It differs from Python in places, and a node fact is only a
//! placeholder here, so `rewrite` first puts the checks of `guards` around each operation.

mod borrowed;
mod filters;
mod guards;
mod list_filters;
mod old_dialect;
mod regex_filters;
mod rewrite;
mod spelling;
mod tests_of_values;
mod text_filters;
mod values;

use std::sync::LazyLock;

use anyhow::Result;
use bootpack_bundle::task::NodeFact;
use minijinja::{Environment, Error, UndefinedBehavior};

use self::guards::Output;
use self::rewrite::{Backslashes, Rewritten};
use super::dialect::Reading;
use super::needs_ansible::{leave, needs_ansible};
use super::value::Value;

/// How the reason for an undefined variable ends.
const NOT_DEFINED: &str = " is not defined";

pub trait Names {
    /// `None` if the variable is not defined.
    fn get(&self, name: &str) -> Option<Result<Value>>;

    /// The variable's value before any template in it is evaluated.
    fn written(&self, name: &str) -> Option<&Value>;

    fn reading(&self) -> &Reading;

    /// Of the distribution, if `base` tells it.
    fn major_version(&self) -> Option<&str>;
}

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|start| text.contains(start))
}

/// `what` is a phrase such as "`item`".
pub fn undefined(what: &str) -> anyhow::Error {
    needs_ansible(format!("{what}{NOT_DEFINED}"))
}

/// Ansible overlooks this error in places where it overlooks no other.
pub fn is_undefined(error: &anyhow::Error) -> bool {
    error.to_string().ends_with(NOT_DEFINED)
}

/// A string of a playbook.
pub fn evaluate(template: &str, names: &dyn Names) -> Result<Value> {
    if !is_template(template) {
        return Ok(Value::Text(template.to_owned()));
    }
    let rewritten = rewrite::template(template, Backslashes::Kept)?;
    let output = run(&rewritten, names)?;
    let new = match &output.parts[..] {
        [] => leave!("a template yields nothing, which versions of Ansible read differently"),
        [only] if !matches!(only, Value::Text(_)) => only.clone(),
        _ => Value::Text(with_line_ends(joined(&output)?, template)),
    };
    let old = || {
        if let Some(value) = old_dialect::plain_variable(template, names) {
            return Ok(value);
        }
        let text = match &output.parts[..] {
            [whole @ (Value::List(_) | Value::Map(_))] => return Ok(whole.clone()),
            [Value::Text(_)] if rewritten.asks_for_text => return Ok(new.clone()),
            [Value::Null] => String::new(),
            _ => joined(&output)?,
        };
        let converted = old_dialect::converted(&text)?;
        Ok(converted.unwrap_or_else(|| Value::Text(with_line_ends(text, template))))
    };
    names.reading().choose(old(), new)
}

/// The file of the `template` module.
pub fn render_file(text: &str, names: &dyn Names) -> Result<String> {
    if text.starts_with("#jinja2:") || text.contains(NodeFact::MARK) {
        leave!(
            "a template with a `#jinja2:` line or the text `{}` is not compiled",
            NodeFact::MARK
        );
    } else if !is_template(text) && text.contains('\r') {
        let reason =
            "a template without any Jinja loses its carriage returns: use `copy`, or remove them";
        return names.reading().choose(Err(needs_ansible(reason)), text.to_owned());
    } else if !is_template(text) {
        return Ok(text.to_owned());
    }
    let mut rewritten = rewrite::template(text, Backslashes::Escape)?;
    rewritten.is_file = true;
    Ok(with_line_ends(joined(&run(&rewritten, names)?)?, text))
}

/// A condition, which is written without braces.
pub fn expression(text: &str, names: &dyn Names) -> Result<Value> {
    if is_template(text) {
        leave!("the condition `{text}` has a template inside it");
    }
    let value = run(&rewrite::expression(text)?, names)?.parts.pop();
    Ok(value.unwrap_or(Value::Null))
}

fn joined(output: &Output) -> Result<String> {
    if output.has_tuple {
        return Err(reason(values::tuple_as_text()));
    }
    output.parts.iter().map(values::text).collect::<Result<_, _>>().map_err(reason)
}

/// Ansible gives the result as many final line breaks as the template has.
fn with_line_ends(text: String, template: &str) -> String {
    let line_ends = |text: &str| text.len() - text.trim_end_matches('\n').len();
    let missing = line_ends(template).saturating_sub(line_ends(&text));
    text + &"\n".repeat(missing)
}

fn run(template: &Rewritten, names: &dyn Names) -> Result<Output> {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
        let mut environment = Environment::empty();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        guards::add_to(&mut environment);
        filters::add_to(&mut environment);
        tests_of_values::add_to(&mut environment);
        environment
    });
    let mut context = Vec::new();
    let mut missing = Vec::new();
    for name in &template.variables {
        let found = match name.as_str() {
            "ansible_managed" if template.is_file => {
                Some(Ok(Value::Text("Ansible managed".into())))
            }
            name => names.get(name),
        };
        match found {
            Some(Ok(value)) => context.push((name.as_str(), values::to_jinja(&value))),
            Some(Err(error)) => {
                context.push((name, values::refusal(error.to_string()).into()));
                // The old dialect evaluates a variable even if only a branch that is not taken has it.
                if !is_undefined(&error) && names.written(name).is_some() {
                    names.reading().choose(Err(error), ())?;
                }
            }
            None if template.bound.contains(name) => {}
            None => missing.push(format!("`{name}`")),
        }
    }
    context.push((rewrite::TEXTS, template.texts.clone().into()));
    context.push((tests_of_values::MAJOR_VERSION, names.major_version().into()));
    let compiled = ENVIRONMENT.template_from_str(&template.source).map_err(reason)?;
    match compiled.render_captured(minijinja::Value::from_pairs(context)) {
        Ok(done) => Ok(guards::emitted(done.state())),
        Err(error) if error.kind() == minijinja::ErrorKind::UndefinedError => {
            let names = missing.join(" or ");
            Err(undefined(if names.is_empty() {
                "a key or an item that a template asks for"
            } else {
                &names
            }))
        }
        Err(error) => Err(reason(error)),
    }
}

fn reason(error: Error) -> anyhow::Error {
    needs_ansible(error.detail().map_or_else(|| format!("Jinja: {}", error.kind()), str::to_owned))
}
