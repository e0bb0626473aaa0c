//! Reading what the latest run did.

use bootpack_bundle::report::{Outcome, Status};

pub const STATUS: &str = "bootpack-vm status --json";

/// The ids of the steps that ran or changed something, from the output of [`STATUS`].
pub fn steps_that_acted(status: &str) -> Vec<String> {
    let status: Status = serde_json::from_str(status).unwrap();
    let steps = &status.runs.last().unwrap().steps;
    assert!(!steps.is_empty(), "the run had no steps");
    steps.iter().filter(|step| step.outcome == Outcome::Succeeded).map(|s| s.id.clone()).collect()
}
