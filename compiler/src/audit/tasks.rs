//! How `plan` and `inspect` show a task of a compiled playbook.

use bootpack_bundle::Task;

use super::step_kinds::StepFacts;

pub fn facts(_: &Task) -> StepFacts {
    StepFacts::default()
}
