//! Leads from each operation of a task to the code that carries it out.

use anyhow::Result;
use bootpack_bundle::Task;
use bootpack_bundle::task::Operation;

use super::{command, files, system};
use crate::codes::TASK_FAILED;
use crate::effects::{Effects, Part};
use crate::{Machine, Pass};

/// Returns the operation's part, and adds the rest to the task's `effects`.
pub fn add_effects(
    operation: &Operation,
    task: &Task,
    machine: &Machine,
    effects: &mut Effects,
) -> Part {
    match operation {
        Operation::Files(it) => return files::add_effects(it, effects),
        Operation::System(it) => return system::add_effects(it, machine, effects),
        Operation::Command(it) => command::add_effects(it, task, effects),
        Operation::Print(_) | Operation::Fail(_) => {}
    }
    Part::default()
}

pub fn converge(operation: &Operation, task: &Task, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let must_look = matches!(operation, Operation::Files(files) if files::finds_its_paths(files));
    let is_covered =
        !step.is_called_for && !must_look && step.claims.borrow_mut().covers_part(step.turn);
    match operation {
        Operation::Files(_) | Operation::System(_) if is_covered => {}
        Operation::Files(it) => files::converge(it, pass)?,
        Operation::System(it) => system::converge(it, pass)?,
        Operation::Command(it) => command::converge(it, task, pass)?,
        Operation::Print(_) if pass.only_looks() => {}
        Operation::Print(message) => message.lines().for_each(|line| step.supervisor.log(line)),
        Operation::Fail(message) => return Err(TASK_FAILED.error(message)),
    }
    pass.confirm_claims()
}
