//! The values of a task's keywords, with what it inherits from its blocks, its play and its runner.

use std::collections::BTreeMap;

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
        let innermost = |keyword: fn(&Scope) -> &Option<Value>| {
            task.scopes.iter().rev().find_map(|scope| keyword(scope).as_ref())
        };
        let flag =
            |name, value: Option<&Value>| value.map(|it| variables.flag(name, it)).transpose();
        let becomes = flag("become", innermost(|it| &it.becomes))?.unwrap_or(invocation.becomes);
        let user = innermost(|it| &it.become_user).filter(|_| becomes);
        let user = user.map(|user| variables.text("become_user", user)).transpose()?;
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
            environment: environment(task, invocation, variables)?,
            ignore_errors: flag("ignore_errors", innermost(|it| &it.ignore_errors))? == Some(true),
            changed_when: changed_when.transpose()?,
            notify,
            user: user.filter(|user| user != "root"),
        })
    }
}

fn environment(
    task: &Task,
    invocation: &Invocation,
    variables: &Variables,
) -> Result<BTreeMap<String, String>> {
    let mut environment = invocation.environment.clone();
    for written in task.scopes.iter().flat_map(|scope| &scope.environment) {
        let Value::Map(entries) = variables.evaluate(written)? else {
            leave!("`environment` is compiled only if it is a mapping");
        };
        for (name, value) in entries {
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
