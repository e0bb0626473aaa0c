//! Says for each step what follows from its past. Nothing here looks at the machine or changes it.

mod past;
mod plan;
mod playbooks;
mod policy;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, Step, StepStage};
use bootpack_runners::codes::NO_SUCH_STEP;
pub use past::Past;
pub use plan::{
    Decision, Intent, MOST_REBOOTS, MachineFacts, PlannedStep, RunReason, Selection, SkipReason,
};
use playbooks::start_of;
pub use policy::{lasting_secret, may_need};

/// In the order in which the steps are taken.
pub fn plan<'a>(
    steps: &'a [Step],
    past: &Past,
    machine: &MachineFacts,
    intent: &Intent,
) -> Result<Vec<PlannedStep<'a>>> {
    let find = |id: &String| {
        let position = steps.iter().position(|step| step.id == *id);
        position.with_code(NO_SUCH_STEP, || format!("the bundle has no step {id}"))
    };
    let (named, selected) = match &intent.selection {
        Selection::All => (None, 0..steps.len()),
        Selection::Only(id) => find(id).map(|at| (Some(at), start_of(steps, at)..at + 1))?,
        Selection::From(id) => find(id).map(|at| (Some(at), start_of(steps, at)..steps.len()))?,
    };
    let plan_step = |(at, step): (usize, &'a Step)| {
        let fingerprint = step.fingerprint();
        let decision = match reason_to_leave_out(step, machine, intent.stage) {
            Some(reason) => Decision::Skip(reason),
            None if named == Some(at) => Decision::Run(RunReason::Named),
            None if !selected.contains(&at) => Decision::Skip(SkipReason::NotSelected),
            None if step.is_check() && intent.ends_with_checks => Decision::Run(RunReason::Check),
            None => past.decide(step, fingerprint, &machine.boot),
        };
        PlannedStep {
            step,
            fingerprint,
            decision,
            replaces_finished: past.is_replaced_by(step, fingerprint),
        }
    };
    let mut planned = Vec::from_iter(steps.iter().enumerate().map(plan_step));
    playbooks::follow(&mut planned, past.state);
    planned.sort_by_key(|planned| planned.decision.is_check());
    Ok(planned)
}

fn reason_to_leave_out(
    step: &Step,
    machine: &MachineFacts,
    stage: BundleStage,
) -> Option<SkipReason> {
    if !step.when.holds(machine.os_family, machine.arch) {
        Some(SkipReason::OtherSystem)
    } else if stage == BundleStage::Image && step.policy.stage == StepStage::Boot {
        Some(SkipReason::NotInImages)
    } else if stage == BundleStage::Image && lasting_secret(step).is_some() {
        Some(SkipReason::SecretInImage)
    } else {
        None
    }
}

#[cfg(test)]
mod tests;
