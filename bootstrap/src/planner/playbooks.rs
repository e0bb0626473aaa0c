//! The tasks of a compiled playbook go by the step that follows them and stands for their runner.

use bootpack_bundle::Step;

use super::plan::{Decision, PlannedStep, RunReason, SkipReason};
use crate::applied::AppliedState;

/// The tasks of a playbook that is finished are skipped with it, and those of one that runs because
/// of what it watches all run.
pub fn follow(steps: &mut [PlannedStep], state: &AppliedState) {
    let mut playbook = None;
    for planned in steps.iter_mut().rev() {
        if planned.step.action.task().is_none() {
            playbook = Some((planned.decision, planned.step));
            continue;
        }
        let Some((decision, step)) = playbook else { continue };
        planned.decision = match (decision, planned.decision) {
            (_, Decision::Skip(_) | Decision::Run(RunReason::Named)) => continue,
            (Decision::Skip(SkipReason::NotSelected), _) => continue,
            (Decision::Skip(SkipReason::Done { .. }), _) => {
                Decision::Skip(SkipReason::Done { rebooted: false })
            }
            (Decision::Skip(SkipReason::Baked { .. }), _) => {
                Decision::Skip(SkipReason::Baked { rebooted: false })
            }
            (Decision::Skip(_), _) => decision,
            (_, Decision::Run(RunReason::Repeats))
                if decision.is_news() && !step.watched.is_empty() =>
            {
                Decision::Run(RunReason::Changed)
            }
            // Ansible ran the same playbook, before it was compiled.
            (Decision::Run(RunReason::Repeats), _) if !state.knows(&planned.step.id) => decision,
            _ => continue,
        };
    }
}

/// Where the work of the step at `at` starts: for a compiled playbook, at its first task.
pub fn start_of(steps: &[Step], at: usize) -> usize {
    let is_its_task =
        |step: &&Step| step.action.task().is_some_and(|it| it.playbook_step() == steps[at].id);
    at - steps[..at].iter().rev().take_while(is_its_task).count()
}
