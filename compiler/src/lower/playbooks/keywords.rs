//! The values of a task's keywords, with what it inherits from its blocks, its play and its runner.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;

use super::invocation::Invocation;
use super::needs_ansible::leave;
use super::syntax::{Scope, Task, one_or_more};
use super::value::Value;
use super::variables::Variables;

#[derive(Clone, Default)]
pub struct Keywords {
    pub environment: BTreeMap<String, String>,
    pub ignore_errors: bool,
    pub changed_when: Option<bool>,
    pub notify: Vec<String>,
    /// Who the task runs as, unless that is root.
    pub user: Option<String>,
}

/// The user belongs to each operation, so the items of one loop may differ in that.
impl PartialEq for Keywords {
    fn eq(&self, other: &Self) -> bool {
        (&self.environment, self.ignore_errors, self.changed_when, &self.notify)
            == (&other.environment, other.ignore_errors, other.changed_when, &other.notify)
    }
}

impl Keywords {
    pub fn of(task: &Task, invocation: &Invocation, variables: &Variables) -> Result<Self> {
        let ignore_errors = innermost(&task.scopes, |scope| &scope.ignore_errors);
        let ignore_errors = ignore_errors.map(|value| variables.flag("ignore_errors", value));
        let changed_when =
            (!task.changed_when.is_empty()).then(|| variables.hold(&task.changed_when));
        let mut notify = Vec::new();
        for written in &task.notify {
            for name in one_or_more(variables.evaluate(written)?) {
                let Value::Text(name) = name else { leave!("`notify` must name handlers") };
                notify.push(name);
            }
        }
        Ok(Self {
            environment: environment(&task.scopes, invocation, variables)?,
            ignore_errors: ignore_errors.transpose()? == Some(true),
            changed_when: changed_when.transpose()?,
            notify,
            user: user(&task.scopes, invocation, variables)?,
        })
    }
}

fn innermost(scopes: &[Rc<Scope>], keyword: fn(&Scope) -> &Option<Value>) -> Option<&Value> {
    scopes.iter().rev().find_map(|scope| keyword(scope).as_ref())
}

/// Nothing for root.
pub fn user(
    scopes: &[Rc<Scope>],
    invocation: &Invocation,
    variables: &Variables,
) -> Result<Option<String>> {
    let becomes = innermost(scopes, |scope| &scope.becomes);
    let becomes =
        becomes.map_or(Ok(invocation.becomes), |value| variables.flag("become", value))?;
    let user = innermost(scopes, |scope| &scope.become_user).filter(|_| becomes);
    let user = user.map(|user| variables.text("become_user", user)).transpose()?;
    Ok(user.filter(|user| user != "root"))
}

pub fn environment(
    scopes: &[Rc<Scope>],
    invocation: &Invocation,
    variables: &Variables,
) -> Result<BTreeMap<String, String>> {
    let mut environment = invocation.environment.clone();
    for written in scopes.iter().flat_map(|scope| &scope.environment) {
        let Value::Map(entries) = variables.evaluate(written)? else {
            leave!("`environment` is compiled only if it is a mapping");
        };
        for (name, value) in entries {
            let value = variables.evaluated_again(value)?;
            let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match value.scalar_text().filter(|text| is_name && !text.contains('\0')) {
                Some(text) => environment.insert(name, text),
                None => leave!("`{name}` of `environment` is not a plain name with a plain value"),
            };
        }
    }
    Ok(environment)
}
