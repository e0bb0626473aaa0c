//! Evaluates Jinja as Ansible does, or says why it cannot.
//!
//! minijinja does the evaluating. It differs from Python in places, and a node fact is only a
//! placeholder here, so `rewrite` first puts the checks of `guards` around each operation.

mod borrowed;
mod filters;
mod guards;
mod list_filters;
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

use self::rewrite::{Backslashes, Rewritten};
use super::needs_ansible::{leave, needs_ansible};
use super::value::Value;

pub trait Names {
    /// `None` if the variable is not defined. An error counts only if a template uses the value.
    fn get(&self, name: &str) -> Option<Result<Value>>;

    /// Of the distribution, if `base` tells it.
    fn major_version(&self) -> Option<&str>;
}

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|start| text.contains(start))
}

/// A string of a playbook. If it yields a single value, that keeps its type.
pub fn evaluate(text: &str, names: &dyn Names) -> Result<Value> {
    if !is_template(text) {
        return Ok(Value::Text(text.to_owned()));
    }
    match &mut run(&rewrite::template(text, Backslashes::Kept)?, names)?[..] {
        [] => leave!("a template yields nothing, which versions of Ansible read differently"),
        [only] if !matches!(only, Value::Text(_)) => Ok(std::mem::replace(only, Value::Null)),
        parts => joined(parts, text).map(Value::Text),
    }
}

/// The file of the `template` module.
pub fn render_file(text: &str, names: &dyn Names) -> Result<String> {
    if text.starts_with("#jinja2:") || text.contains(NodeFact::MARK) {
        leave!(
            "a template with a `#jinja2:` line or the text `{}` is not compiled",
            NodeFact::MARK
        );
    } else if !is_template(text) {
        return Ok(text.to_owned());
    }
    let mut rewritten = rewrite::template(text, Backslashes::Escape)?;
    rewritten.is_file = true;
    joined(&run(&rewritten, names)?, text)
}

/// A condition, which is written without braces.
pub fn expression(text: &str, names: &dyn Names) -> Result<Value> {
    if is_template(text) {
        leave!("the condition `{text}` has a template inside it");
    }
    let value = run(&rewrite::expression(text)?, names)?.pop();
    Ok(value.unwrap_or(Value::Null))
}

/// Ansible gives the result as many final line breaks as the template has.
fn joined(parts: &[Value], template: &str) -> Result<String> {
    let texts: Result<String, _> = parts.iter().map(values::text).collect();
    let text = texts.map_err(reason)?;
    let line_ends = |text: &str| text.len() - text.trim_end_matches('\n').len();
    let missing = line_ends(template).saturating_sub(line_ends(&text));
    Ok(text + &"\n".repeat(missing))
}

fn run(template: &Rewritten, names: &dyn Names) -> Result<Vec<Value>> {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
        let mut environment = Environment::empty();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        guards::add_to(&mut environment);
        filters::add_to(&mut environment);
        tests_of_values::add_to(&mut environment);
        environment
    });
    let (mut context, mut undefined) = (Vec::new(), Vec::new());
    for name in &template.variables {
        let found = match name.as_str() {
            "ansible_managed" if template.is_file => {
                Some(Ok(Value::Text("Ansible managed".into())))
            }
            name => names.get(name),
        };
        match found {
            Some(Ok(value)) => context.push((name.as_str(), values::to_jinja(&value))),
            Some(Err(error)) => context.push((name, values::refusal(error.to_string()).into())),
            None if template.bound.contains(name) => {}
            None => undefined.push(format!("`{name}`")),
        }
    }
    context.push((rewrite::TEXTS, template.texts.clone().into()));
    context.push((tests_of_values::MAJOR_VERSION, names.major_version().into()));
    let compiled = ENVIRONMENT.template_from_str(&template.source).map_err(reason)?;
    match compiled.render_captured(minijinja::Value::from_pairs(context)) {
        Ok(done) => Ok(guards::emitted(done.state())),
        Err(error)
            if error.kind() == minijinja::ErrorKind::UndefinedError && !undefined.is_empty() =>
        {
            leave!("{} is not defined", undefined.join(" or "))
        }
        Err(error) => Err(reason(error)),
    }
}

fn reason(error: Error) -> anyhow::Error {
    needs_ansible(error.detail().map_or_else(|| format!("Jinja: {}", error.kind()), str::to_owned))
}
