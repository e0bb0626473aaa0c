//! The variables that one task sees, and the evaluation of templates with them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::dialect::Reading;
use super::facts::{self, Facts};
use super::jinja::{self, Names};
use super::needs_ansible::{leave, needs_ansible};
use super::value::{OMIT, Value};

/// Of variables that are defined by way of other variables.
const MOST_DEPTH: usize = 40;

pub type Definitions = [(String, Value)];

/// The first of these that has a name gives its value, in Ansible's order of precedence.
pub struct Variables<'a> {
    /// The item of a loop and its index. `None` while the items are not known.
    pub of_loop: Vec<(&'a str, Option<Value>)>,
    extra: &'a Definitions,
    set_facts: &'a BTreeMap<String, Value>,
    /// The `vars` of the play, of each block and of the task. The last counts first.
    declared: Vec<&'a Definitions>,
    facts: &'a Facts<'a>,
    /// Each definition is evaluated once. An error is the reason for Ansible.
    evaluated: RefCell<HashMap<String, Result<Value, String>>>,
    depth: Cell<usize>,
}

enum Found<'a> {
    /// It is evaluated when it is used.
    Definition(&'a Value),
    /// An item of a loop, or what `set_fact` has set.
    Result(&'a Value),
    UnknownItem,
}

/// Refuses a name that a playbook cannot define without changing how Ansible works.
pub fn check_name(name: &str) -> Result<()> {
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || facts::is_reserved(name) && name != "ansible_python_interpreter" {
        leave!("setting the variable `{name}` is not compiled");
    }
    Ok(())
}

impl<'a> Variables<'a> {
    pub fn new(
        facts: &'a Facts<'a>,
        extra: &'a Definitions,
        set_facts: &'a BTreeMap<String, Value>,
        declared: Vec<&'a Definitions>,
    ) -> Self {
        let (of_loop, evaluated, depth) = Default::default();
        Self { of_loop, extra, set_facts, declared, facts, evaluated, depth }
    }

    /// Evaluates each template in the value. An entry of a mapping that is `omit` is left out.
    pub fn evaluate(&self, value: &Value) -> Result<Value> {
        match value {
            Value::Text(text) => jinja::evaluate(text, self),
            Value::List(items) => {
                items.iter().map(|item| self.evaluate(item)).collect::<Result<_>>().map(Value::List)
            }
            Value::Map(entries) => self.evaluate_entries(entries).map(Value::Map),
            _ => Ok(value.clone()),
        }
    }

    pub fn evaluate_entries(&self, entries: &Definitions) -> Result<Vec<(String, Value)>> {
        let mut evaluated = Vec::new();
        for (key, value) in entries {
            if jinja::is_template(key) {
                leave!("the template in the key `{key}` is not compiled");
            }
            evaluated.push((key.clone(), self.evaluate(value)?));
        }
        // The value of a variable keeps `omit`, until it is used as an argument.
        if self.depth.get() == 0 {
            evaluated.retain(|(_, value)| !matches!(value, Value::Text(text) if text == OMIT));
        }
        Ok(evaluated)
    }

    /// For a keyword whose value has to be known here, and not only on the node.
    pub fn text(&self, keyword: &str, value: &Value) -> Result<String> {
        let value = self.evaluate(value)?;
        let text = value.scalar_text().filter(|_| !value.has_node_fact());
        text.ok_or_else(|| {
            needs_ansible(format!("`{keyword}` is compiled only if it is fixed text"))
        })
    }

    pub fn flag(&self, keyword: &str, value: &Value) -> Result<bool> {
        let flag = self.evaluate(value)?.as_flag();
        flag.ok_or_else(|| needs_ansible(format!("`{keyword}` is neither true nor false")))
    }

    /// Whether all the conditions hold. Those after the first false one are not evaluated.
    pub fn hold<'v>(&self, conditions: impl IntoIterator<Item = &'v Value>) -> Result<bool> {
        for condition in conditions {
            let verdict = match condition {
                Value::Text(text) if text.trim_start().starts_with("{{") => {
                    self.evaluate(condition)?
                }
                Value::Text(text) => jinja::expression(text, self)?,
                _ => condition.clone(),
            };
            match verdict {
                Value::Bool(true) => {}
                Value::Bool(false) => return Ok(false),
                // Newer versions of Ansible refuse it, and older ones convert it.
                _ => leave!(
                    "the condition `{}` is neither true nor false: add `| bool` or a comparison",
                    condition.scalar_text().unwrap_or_default()
                ),
            }
        }
        Ok(true)
    }

    /// For the result of a template, in a place where the old dialect takes it for a template too.
    pub fn evaluated_again(&self, value: Value) -> Result<Value> {
        if !value.has_text(&jinja::is_template) {
            return Ok(value);
        }
        let reason = "the braces in the result of a template are evaluated once more";
        self.facts.reading.choose(Err(needs_ansible(reason)), value)
    }

    /// Where the name gets its value, unless Ansible defines it.
    fn find(&self, name: &str) -> Option<Found<'_>> {
        let defined_in = |definitions: &'a Definitions| {
            let (_, definition) = definitions.iter().rfind(|(key, _)| key == name)?;
            Some(Found::Definition(definition))
        };
        let of_loop = self.of_loop.iter().find(|(key, _)| *key == name);
        (of_loop.map(|(_, value)| value.as_ref().map_or(Found::UnknownItem, Found::Result)))
            .or_else(|| defined_in(self.extra))
            .or_else(|| self.set_facts.get(name).map(Found::Result))
            .or_else(|| self.declared.iter().rev().find_map(|vars| defined_in(vars)))
    }

    fn evaluate_definition(&self, name: &str, definition: &Value) -> Result<Value> {
        if self.depth.get() >= MOST_DEPTH {
            leave!("`{name}` is defined through more than {MOST_DEPTH} other variables");
        }
        if !self.evaluated.borrow().contains_key(name) {
            let circle = Err(format!("`{name}` is defined through itself"));
            self.evaluated.borrow_mut().insert(name.to_owned(), circle);
            self.depth.update(|depth| depth + 1);
            let value = self.evaluate(definition).map_err(|error| error.to_string());
            self.depth.update(|depth| depth - 1);
            self.evaluated.borrow_mut().insert(name.to_owned(), value);
        }
        self.evaluated.borrow()[name].clone().map_err(needs_ansible)
    }
}

impl Names for Variables<'_> {
    fn get(&self, name: &str) -> Option<Result<Value>> {
        match self.find(name) {
            Some(Found::Definition(definition)) => Some(self.evaluate_definition(name, definition)),
            Some(Found::Result(value)) => Some(self.evaluated_again(value.clone())),
            Some(Found::UnknownItem) => Some(Err(jinja::undefined(&format!("`{name}`")))),
            None => facts::is_reserved(name).then(|| self.facts.get(name)),
        }
    }

    fn written(&self, name: &str) -> Option<&Value> {
        match self.find(name)? {
            Found::Definition(value) | Found::Result(value) => Some(value),
            Found::UnknownItem => None,
        }
    }

    fn reading(&self) -> &Reading {
        &self.facts.reading
    }

    fn major_version(&self) -> Option<&str> {
        self.facts.major_version()
    }
}
