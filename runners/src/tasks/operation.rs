//! Leads from each operation of a task to the code that carries it out.

use anyhow::Result;
use bootpack_bundle::Task;
use bootpack_bundle::task::{NodeFact, Operation, SystemOperation};
use serde::{Deserialize, Serialize};

use super::{command, files};
use crate::StepContext;
use crate::codes::TASK_FAILED;
use crate::kinds::{Applied, Check, StepKind, Undone};

/// The applied state stores these, so a variant's name and form must stay as they are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoRecord {
    Files(String),
    System(<SystemOperation as StepKind>::UndoRecord),
    /// The name of a task that cannot be taken back.
    Lasting(String),
}

pub fn check(operation: &Operation, task: &Task, step: &StepContext) -> Result<Check> {
    match operation {
        Operation::Files(it) => files::check(it, &task.playbook, step),
        Operation::System(it) => it.check(step),
        Operation::Command(it) => command::check(it, task, step),
        Operation::Print(_) => Ok(Check::InPlace),
        Operation::Fail(message) => Err(TASK_FAILED.error(message)),
    }
}

pub fn apply(operation: &Operation, task: &Task, step: &StepContext) -> Result<Applied> {
    match operation {
        Operation::Files(it) => files::apply(it, &task.playbook, step),
        Operation::System(it) => it.apply(step),
        Operation::Command(it) => command::apply(it, task, step),
        Operation::Print(message) => {
            message.lines().for_each(|line| step.supervisor.log(line));
            Ok(Applied::Unchanged)
        }
        Operation::Fail(message) => Err(TASK_FAILED.error(message)),
    }
}

/// In the order of their undoing.
pub fn undo_records(task: &Task) -> Vec<UndoRecord> {
    let lasting = || UndoRecord::Lasting(task.name.clone());
    // A node fact may have another value by the time of the undoing, and so name another file.
    let has_node_fact = |record: &UndoRecord| {
        serde_json::to_string(record).is_ok_and(|text| text.contains(NodeFact::MARK))
    };
    let records = task.operations.iter().rev().flat_map(|operation| match operation {
        Operation::Files(it) => {
            files::undo_records(it).into_iter().map(UndoRecord::Files).collect()
        }
        Operation::System(it) => it.undo_records().into_iter().map(UndoRecord::System).collect(),
        Operation::Command(_) => vec![lasting()],
        Operation::Print(_) | Operation::Fail(_) => Vec::new(),
    });
    let mut records: Vec<_> =
        records.map(|record| if has_node_fact(&record) { lasting() } else { record }).collect();
    records.dedup();
    records
}

pub fn undo(record: &UndoRecord, step: &StepContext) -> Result<Undone> {
    match record {
        UndoRecord::Files(record) => Ok(files::undo(record)),
        UndoRecord::System(record) => SystemOperation::undo(record, step),
        UndoRecord::Lasting(name) => {
            Ok(Undone::Kept(format!("what the task {name:?} did stays, although the task is gone")))
        }
    }
}
