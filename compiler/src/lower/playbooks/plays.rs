//! Goes through the plays as Ansible would on one system, and lists the tasks that the VM takes.

use std::collections::BTreeSet;

use anyhow::Result;
use bootpack_bundle::task::Operation;
use bootpack_bundle::{Origin, Task};

use super::handlers::Handlers;
use super::needs_ansible::{at_line, leave, needs_ansible};
use super::syntax::{self, Play, one_or_more};
use super::task::TaskCompiler;
use super::value::Value;

/// Where a task is among those that a playbook could run. It is the same on every system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    play: usize,
    section: usize,
    is_handler: bool,
    index: usize,
}

pub struct Placed {
    pub position: Position,
    pub task: Task,
    /// Of the files that the task downloads.
    pub origins: Vec<Origin>,
}

pub fn unroll(plays: &[Play], compiler: &mut TaskCompiler) -> Result<Vec<Placed>> {
    let mut tasks = Vec::new();
    for (number, play) in plays.iter().enumerate() {
        let handlers = at_line(play.line, begin(number, play, compiler))?;
        for (section, written) in play.sections.iter().enumerate() {
            let position =
                |is_handler, index| Position { play: number, section, is_handler, index };
            let mut notified = BTreeSet::new();
            for (index, written) in written.iter().enumerate() {
                let (task, reached) =
                    at_line(written.line, compile(written, false, &handlers, compiler))?;
                let fails = task.operations.iter().any(|it| matches!(it, Operation::Fail(_)));
                let is_last = fails && !task.ignore_errors;
                notified.extend(reached);
                let origins = compiler.packer.take_origins();
                tasks.push(Placed { position: position(false, index), task, origins });
                // What follows may rely on what this task has just found to be untrue.
                if is_last {
                    return Ok(tasks);
                }
            }
            while let Some(index) = notified.pop_first() {
                let written = &play.handlers[index];
                let (task, reached) =
                    at_line(written.line, compile(written, true, &handlers, compiler))?;
                at_line(written.line, check_order(index, &reached))?;
                notified.extend(reached);
                let handler = Some(handlers.key(index).to_owned());
                let (task, origins) = (Task { handler, ..task }, compiler.packer.take_origins());
                tasks.push(Placed { position: position(true, index), task, origins });
            }
        }
    }
    Ok(tasks)
}

/// Requires that the tasks of the two dialects do the same. Their names and messages may differ.
pub fn require_same(old: &[Placed], new: &[Placed]) -> Result<()> {
    let effect = |placed: &Placed| {
        let mut task = Task { name: String::new(), ..placed.task.clone() };
        for operation in &mut task.operations {
            if let Operation::Print(message) | Operation::Fail(message) = operation {
                message.clear();
            }
        }
        (placed.position, task, placed.origins.clone())
    };
    // Which tasks follow depends only on those before, so lists that agree so far end together.
    let Some((_, differing)) = old.iter().zip(new).find(|(old, new)| effect(old) != effect(new))
    else {
        return Ok(());
    };
    let reason = "ansible-core 2.15 and 2.19 differ on this task, since the older one turns a \
        templated number into text, and the words `yes`, `no`, `true` and `false` of `set_fact` into booleans";
    at_line(differing.task.line, Err(needs_ansible(reason)))
}

fn begin(number: usize, play: &Play, compiler: &TaskCompiler) -> Result<Handlers> {
    let variables = compiler.variables(std::slice::from_ref(&play.scope))?;
    let hosts = one_or_more(variables.evaluate(play.hosts.as_ref().unwrap_or(&Value::Null))?);
    if !matches!(&hosts[..], [Value::Text(host)] if ["all", "localhost", "127.0.0.1"].contains(&host.as_str()))
    {
        leave!("`hosts` is compiled only if it is `all` or `localhost`");
    }
    if play.gather_facts.as_ref().map_or(Ok(true), |it| variables.flag("gather_facts", it))? {
        compiler.gather_facts(&play.scope)?;
    }
    let mut handlers = Handlers::default();
    for handler in &play.handlers {
        let mut add = || {
            if matches!(handler.module, "set_fact" | "meta") {
                leave!("`{}` in a handler is not compiled", handler.module);
            }
            let variables = compiler.variables(&handler.scopes)?;
            let name = handler.name.clone().map(|name| variables.text("name", &Value::Text(name)));
            let topics = handler.listen.iter().filter_map(Value::scalar_text).collect();
            handlers.add(number, name.transpose()?, topics)
        };
        at_line(handler.line, add())?;
    }
    Ok(handlers)
}

/// Also returns the indices of the handlers that the task may notify.
fn compile(
    written: &syntax::Task,
    is_handler: bool,
    handlers: &Handlers,
    compiler: &mut TaskCompiler,
) -> Result<(Task, BTreeSet<usize>)> {
    let mut task = compiler.compile(written)?;
    let mut reached = BTreeSet::new();
    for word in &task.notify {
        let listeners = handlers.notified_by(word)?;
        if is_handler && listeners.len() > 1 {
            leave!(
                "when a handler notifies `{word}`, ansible-core 2.15 runs only one of its listeners"
            );
        }
        reached.extend(listeners);
    }
    task.notify = reached.iter().map(|&index| handlers.key(index).to_owned()).collect();
    Ok((task, reached))
}

/// Whether Ansible goes back to an earlier handler depends on its version.
fn check_order(handler: usize, notified: &BTreeSet<usize>) -> Result<()> {
    if notified.first().is_some_and(|&first| first <= handler) {
        leave!("a handler that notifies itself or an earlier one is not compiled");
    }
    Ok(())
}
