//! How `plan` and `inspect` show a task of a compiled playbook.

mod files;
mod system;

use bootpack_bundle::Task;
use bootpack_bundle::task::Operation;

use super::step_kinds::StepFacts;

pub fn facts(task: &Task) -> StepFacts {
    task.operations.first().map(operation).unwrap_or_default()
}

fn operation(operation: &Operation) -> StepFacts {
    match operation {
        Operation::Files(it) => files::facts(it),
        Operation::System(it) => system::facts(it),
        Operation::Command(_) | Operation::Print(_) | Operation::Fail(_) => StepFacts::default(),
    }
}
