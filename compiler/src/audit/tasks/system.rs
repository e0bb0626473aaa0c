//! How `plan` and `inspect` show the modules for packages, services and accounts.

use bootpack_bundle::task::SystemOperation;

use crate::audit::step_kinds::StepFacts;

pub fn facts(operation: &SystemOperation) -> StepFacts {
    match *operation {}
}
