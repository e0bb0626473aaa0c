//! How `plan` and `inspect` show the modules for files.

use bootpack_bundle::task::FileOperation;

use crate::audit::step_kinds::StepFacts;

pub fn facts(operation: &FileOperation) -> StepFacts {
    match *operation {}
}
