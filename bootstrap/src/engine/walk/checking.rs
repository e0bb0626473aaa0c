//! Runs a bundle's checks alone, and records nothing.

use anyhow::Result;
use bootpack_runners::codes::SCRIPT_FAILED;

use super::attempts::Attempts;
use super::setting_out::{Outset, Walk};
use super::survey::Nested;
use crate::applied::RunState;
use crate::deadline::Deadline;
use crate::failure::Failure;
use crate::planner::{Decision, PlannedStep, SkipReason};
use crate::process::StepOutput;

pub struct Checked {
    pub id: String,
    pub failure: Option<Failure>,
}

/// `state` changes only in memory. A check that fails does not keep the later ones from running.
pub fn run_checks(outset: Outset, state: &RunState, deadline: Deadline) -> Result<Vec<Checked>> {
    let none = Nested::new();
    let walk = Walk::new(outset, state, &none, None, true)?;
    let mut attempts = Attempts::new(&walk, outset.services.name.clone());
    attempts.deadline = deadline;
    let mut checked = Vec::new();
    for (at, &PlannedStep { step, decision, .. }) in walk.plan.iter().enumerate() {
        if decision == Decision::Skip(SkipReason::OtherSystem) {
            continue;
        }
        if step.is_check() {
            walk.mask_secrets();
            let mut output = StepOutput::unlogged();
            let result = attempts.make(at, at, &mut output, &|_| Ok(()));
            // A signal says nothing of the machine's health.
            Deadline::NONE.check()?;
            let failure = result.err().map(|error| Failure {
                log_tail: output.tail(),
                ..Failure::of(&error, SCRIPT_FAILED)
            });
            checked.push(Checked { id: step.id.clone(), failure });
        }
        attempts.note_bare_name(step, step.is_check());
    }
    Ok(checked)
}
