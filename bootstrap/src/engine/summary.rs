//! How a run ended.

use bootpack_bundle::report::{Outcome, Report};
use bootpack_runners::codes::STEPS_NOT_RUN;
use bootpack_runners::undo::Undone;

use crate::failure::Failure;
use crate::planner::Decision;

/// For a command that reports on the run.
#[derive(Clone)]
pub struct Summary {
    pub report: Report,
    /// For each step that was reached, what was decided.
    pub decisions: Vec<Decision>,
    pub undone: Vec<Undone>,
    /// The step that needs a reboot which has not happened.
    pub reboot_owed: Option<String>,
}

/// What keeps a run from being a success although none of the steps that it took has failed.
pub fn unfinished(report: &Report) -> Option<Failure> {
    let failed = report
        .steps
        .iter()
        .find(|step| matches!(step.outcome, Outcome::Failed | Outcome::Interrupted));
    match (failed, report.step_count - report.steps.len()) {
        (Some(step), _) => Some(
            Failure::new(STEPS_NOT_RUN, step.detail.clone().unwrap_or_default())
                .at_step(&step.id, "failed"),
        ),
        (None, 0) => None,
        (None, left) => {
            let message = format!(
                "{left} of its steps did not run in this boot; see `bootpack-vm rerun --from`"
            );
            Some(Failure::new(STEPS_NOT_RUN, message))
        }
    }
}
