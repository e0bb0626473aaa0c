//! Compiles one task for one system: its condition, its loop, its keywords and its module.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::Task;
use bootpack_bundle::task::Operation;

use super::arguments::Arguments;
use super::context::ModuleContext;
use super::data_files::DataFiles;
use super::facts::{Facts, Gathering};
use super::invocation::Invocation;
use super::keywords::{self, Keywords};
use super::needs_ansible::leave;
use super::syntax::{self, Items, Scope, one_or_more};
use super::value::{OMIT, Value};
use super::variables::{self, Variables};
use super::{apt_key, commands, files, jinja, messages, system};
use crate::lower::packer::Packer;

const MOST_ITEMS: usize = 10_000;

pub struct TaskCompiler<'a> {
    pub facts: &'a Facts<'a>,
    invocation: &'a Invocation,
    data_files: &'a DataFiles<'a>,
    pub packer: &'a mut Packer,
    set_facts: BTreeMap<String, Value>,
    /// Those of all tasks so far.
    operations: Vec<Operation>,
}

/// The variables that a loop gives to one of its rounds.
type Round<'a> = Vec<(&'a str, Option<Value>)>;

impl<'a> TaskCompiler<'a> {
    pub fn new(
        facts: &'a Facts<'a>,
        invocation: &'a Invocation,
        data_files: &'a DataFiles<'a>,
        packer: &'a mut Packer,
    ) -> Self {
        Self {
            facts,
            invocation,
            data_files,
            packer,
            set_facts: BTreeMap::new(),
            operations: Vec::new(),
        }
    }

    pub fn variables<'s>(&'s self, scopes: &'s [Rc<Scope>]) -> Result<Variables<'s>> {
        let declared = scopes.iter().flat_map(|scope| &scope.vars);
        declared.into_iter().try_for_each(|(name, _)| variables::check_name(name))?;
        Ok(visible(self.facts, self.invocation, &self.set_facts, scopes))
    }

    /// To Ansible this is a task of the play, whose keywords cannot use the facts that it is to find.
    pub fn gather_facts(&self, play: &Rc<Scope>) -> Result<()> {
        let scopes = std::slice::from_ref(play);
        let variables = self.variables(scopes)?;
        keywords::environment(scopes, self.invocation, &variables)?;
        let runs_programs =
            |operation| matches!(operation, &Operation::Command(_) | &Operation::System(_));
        self.facts.gathering.set(Some(Gathering {
            is_as_root: keywords::user(scopes, self.invocation, &variables)?.is_none(),
            follows_changes: self.operations.iter().any(runs_programs),
        }));
        Ok(())
    }

    /// The task's `notify` holds the words of the playbook, which are not looked up yet.
    pub fn compile(&mut self, written: &syntax::Task) -> Result<Task> {
        let name = written.name.clone().unwrap_or(written.module.to_owned());
        // Ansible too shows a name as it is written if it cannot evaluate it.
        let name = self
            .variables(&written.scopes)?
            .text("name", &Value::Text(name.clone()))
            .unwrap_or(name);
        let (first, mut shared) = (self.operations.len(), None);
        for round in self.rounds(written)? {
            if let Some(keywords) = self.compile_round(written, round, first)?
                && shared.replace(keywords.clone()).is_some_and(|earlier| earlier != keywords)
            {
                leave!("keywords that differ between the items of a loop are not compiled");
            }
        }
        let operations = self.operations[first..].to_vec();
        let Keywords { environment, ignore_errors, changed_when, notify, .. } =
            shared.unwrap_or_default();
        let texts = serde_json::to_string(&(&operations, &environment))?;
        if texts.contains(OMIT) {
            leave!("`omit` is compiled only as the whole value of an argument");
        }
        let given = self.facts.given_node_facts.borrow();
        Ok(Task {
            playbook: self.data_files.playbook.clone(),
            name,
            line: written.line,
            only_on: Vec::new(),
            handler: None,
            notify,
            ignore_errors,
            changed_when,
            environment,
            node_facts: given
                .iter()
                .copied()
                .filter(|it| texts.contains(it.placeholder()))
                .collect(),
            operations,
        })
    }

    fn rounds<'t>(&self, written: &'t syntax::Task) -> Result<Vec<Round<'t>>> {
        let Some(items) = &written.items else { return Ok(vec![Vec::new()]) };
        let names =
            [Some(written.loop_var.as_deref().unwrap_or("item")), written.index_var.as_deref()];
        names.into_iter().flatten().try_for_each(variables::check_name)?;
        let round = |values: [Option<Value>; 2]| -> Round<'t> {
            names.into_iter().zip(values).filter_map(|(name, value)| Some((name?, value))).collect()
        };
        let mut variables = self.variables(&written.scopes)?;
        let items = match evaluate_items(items, &variables) {
            Ok(items) => items,
            Err(error) if !jinja::is_undefined(&error) => return Err(error),
            // As in `when: packages is defined`, the condition may spare the loop.
            Err(error) => {
                variables.of_loop = round([None, None]);
                let is_skipped = matches!(variables.hold(conditions(written)), Ok(false));
                return if is_skipped { Ok(Vec::new()) } else { Err(error) };
            }
        };
        Ok((0..)
            .zip(items)
            .map(|(index, item)| round([Some(item), Some(Value::Integer(index))]))
            .collect())
    }

    /// Adds the round's operation, unless it is skipped. The task's operations start at `first`.
    fn compile_round(
        &mut self,
        written: &syntax::Task,
        round: Round,
        first: usize,
    ) -> Result<Option<Keywords>> {
        let mut variables = visible(self.facts, self.invocation, &self.set_facts, &written.scopes);
        variables.of_loop = round;
        // Ansible fails an item whose label it cannot evaluate, even one that it skips.
        if let Some(label) = written.label.as_ref().filter(|_| written.items.is_some()) {
            variables.evaluate(label)?;
        }
        if !variables.hold(conditions(written))? {
            return Ok(None);
        }
        let (module, keywords) =
            (written.module, Keywords::of(written, self.invocation, &variables)?);
        if let Some(base) =
            self.facts.base.filter(|_| module == "apt_key" && !keywords.ignore_errors)
        {
            apt_key::check_task(base, written.line)?;
        }
        let mut given = written.arguments.clone();
        let that = given.extract_if(.., |(name, _)| module == "assert" && name == "that").next();
        let mut given = variables.evaluate_entries(&given)?;
        let new_facts: Vec<_> =
            given.extract_if(.., |(name, _)| module == "set_fact" && name != "cacheable").collect();
        let mut arguments = Arguments::new(module, given);
        let mut context = ModuleContext {
            packer: self.packer,
            base: self.facts.base,
            earlier: &self.operations,
            task_has_tree: self.operations[first..].iter().any(|it| it.packed_tree().is_some()),
            ignores_errors: keywords.ignore_errors,
            notifies: !keywords.notify.is_empty() && keywords.changed_when.is_none(),
            variables: &variables,
            data_files: self.data_files,
        };
        let operation = match module {
            "command" | "shell" => Some(Operation::Command(commands::lower(
                module,
                &mut arguments,
                keywords.user.clone(),
            )?)),
            "set_fact" => Some(set_fact(&new_facts, &mut arguments)?),
            "assert" => {
                let conditions = that.map(|(_, that)| one_or_more(that)).unwrap_or_default();
                Some(messages::assert(&conditions, &mut arguments, &variables)?)
            }
            "fail" => Some(messages::fail(&mut arguments)?),
            "debug" => messages::debug(&mut arguments, &variables, self.invocation.verbosity)?,
            _ if keywords.user.is_some() => leave!("`{module}` with `become_user` is not compiled"),
            _ if files::MODULES.contains(&module) => {
                Some(Operation::Files(files::lower(module, &mut arguments, &mut context)?))
            }
            _ => Some(Operation::System(system::lower(module, &mut arguments, &mut context)?)),
        };
        arguments.finish()?;
        drop(variables);
        for (name, value) in new_facts {
            let value = self.facts.reading.choose(Ok(as_old_fact(&value)), value)?;
            self.set_facts.insert(name, value);
        }
        let Some(operation) = operation else { return Ok(None) };
        self.operations.push(operation);
        Ok(Some(keywords))
    }
}

fn visible<'a>(
    facts: &'a Facts,
    invocation: &'a Invocation,
    set_facts: &'a BTreeMap<String, Value>,
    scopes: &'a [Rc<Scope>],
) -> Variables<'a> {
    let declared = scopes.iter().map(|scope| &scope.vars[..]).collect();
    Variables::new(facts, &invocation.extra_vars, set_facts, declared)
}

fn conditions(task: &syntax::Task) -> impl Iterator<Item = &Value> {
    task.scopes.iter().flat_map(|scope| &scope.when)
}

fn evaluate_items(items: &Items, variables: &Variables) -> Result<Vec<Value>> {
    let (Items::Loop(written) | Items::WithItems(written)) = items;
    let items = match (items, variables.evaluate(written)?) {
        (Items::Loop(_), Value::List(items)) => items,
        (Items::WithItems(_), Value::List(items)) => items
            .into_iter()
            .flat_map(|it| if let Value::List(inner) = it { inner } else { vec![it] })
            .collect(),
        (Items::WithItems(_), text @ Value::Text(_)) => vec![text],
        _ => leave!("the loop is not over a list"),
    };
    if items.len() > MOST_ITEMS {
        leave!("the loop has more than the limit of {MOST_ITEMS} items");
    } else if items.contains(&Value::Text(OMIT.to_owned())) {
        leave!("`omit` as an item of a loop is not compiled");
    }
    Ok(items)
}

fn set_fact(facts: &[(String, Value)], arguments: &mut Arguments) -> Result<Operation> {
    arguments.flag(&["cacheable"])?;
    let names: Vec<_> = facts.iter().map(|(name, _)| name.as_str()).collect();
    names.iter().try_for_each(|name| variables::check_name(name))?;
    if names.is_empty() {
        leave!("`set_fact` sets nothing");
    }
    Ok(Operation::Print(format!("set {} when the playbook was compiled", names.join(", "))))
}

fn as_old_fact(value: &Value) -> Value {
    let Value::Text(text) = value else { return value.clone() };
    match text.to_lowercase().as_str() {
        "true" | "yes" => Value::Bool(true),
        "false" | "no" => Value::Bool(false),
        _ => value.clone(),
    }
}
