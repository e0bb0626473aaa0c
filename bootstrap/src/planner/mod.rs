//! Decides what a run does with each step, and why. Nothing here looks at the machine or changes it.

mod links;
mod past;
mod plan;
mod playbooks;
mod policy;
mod undoing;

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Action, BundleStage, Step, StepStage};
use bootpack_runners::codes::NO_SUCH_STEP;
use links::{Touched, Watchers};
pub use links::{uncovered, written_paths};
pub use past::Past;
pub use plan::{
    Decision, Intent, MOST_REBOOTS, MachineFacts, Plan, PlannedStep, RunReason, Selection,
    SkipReason, Undo,
};
use playbooks::start_of;
pub use policy::{
    is_compiled_playbook, is_handler, is_script, lasting_secret, may_need, runs_once,
};

pub fn plan<'a>(
    steps: &'a [Step],
    past: &Past,
    machine: &MachineFacts,
    intent: &Intent,
) -> Result<Plan<'a>> {
    let find = |id: &String| {
        let position = steps.iter().position(|step| step.id == *id);
        position.with_code(NO_SUCH_STEP, || format!("the bundle has no step {id}"))
    };
    let (named, selected) = match &intent.selection {
        Selection::All | Selection::Drifted(_) => (None, 0..steps.len()),
        Selection::Only(id) => find(id).map(|at| (Some(at), start_of(steps, at)..at + 1))?,
        Selection::From(id) => find(id).map(|at| (Some(at), start_of(steps, at)..steps.len()))?,
    };
    let plan_step = |(at, step): (usize, &'a Step)| {
        let fingerprint = step.fingerprint();
        let decision = match reason_to_leave_out(step, machine, intent.stage) {
            Some(reason) => Decision::Skip(reason),
            None if named == Some(at) => Decision::Run(RunReason::Named),
            None if !selected.contains(&at) => Decision::Skip(SkipReason::NotSelected),
            None => past.decide(step, fingerprint, &machine.boot, intent.purpose),
        };
        let replaces_finished = past.is_replaced_by(step, fingerprint);
        PlannedStep { step, fingerprint, decision, replaces_finished, watchers: Vec::new() }
    };
    let mut planned: Vec<_> = steps.iter().enumerate().map(plan_step).collect();
    playbooks::follow(&mut planned, past.state);
    if let Selection::Drifted(ids) = &intent.selection {
        for PlannedStep { step, decision, .. } in &mut planned {
            *decision = in_repair(step, *decision, ids.contains(&step.id));
        }
    }
    let mut plan = match intent.selection {
        Selection::All => undoing::add_to(planned, past, intent.prunes),
        _ => undoing::none(planned),
    };
    add_affected(&mut plan, past, intent);
    add_watchers(&mut plan, steps, intent);
    Ok(plan)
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

/// A repair leaves out a step that never finished, since what it relies on may not have either.
fn in_repair(step: &Step, usual: Decision, has_drifted: bool) -> Decision {
    match usual {
        Decision::Run(RunReason::Affected | RunReason::Handler) => usual,
        Decision::Skip(SkipReason::OtherSystem) => usual,
        _ if !usual.is_finished() => Decision::Skip(SkipReason::NotSelected),
        _ if has_drifted && !is_script(step) => Decision::Run(RunReason::Drifted),
        _ => usual,
    }
}

/// Runs the finished steps whose files this run overwrites or puts back, and the units whose
/// configuration it may change. Each of them changes only what it then finds to differ.
fn add_affected(plan: &mut Plan, past: &Past, intent: &Intent) {
    let is_live = intent.purpose.is_live();
    if !is_live && plan.pruned.is_empty() {
        return;
    }
    let (mut touched, mut holders) = (Touched::default(), HashSet::new());
    for (path, ids) in past.written.iter().filter(|(_, ids)| !ids.is_disjoint(&plan.pruned)) {
        touched.add_path(path.clone());
        holders.extend(ids);
    }
    let mut options_change = plan.undo.iter().any(|undo| matches!(undo, Undo::Unset(_)));
    for PlannedStep { step, decision, .. } in &mut plan.steps {
        let is_affected = || match &step.action {
            Action::Units(_) => options_change,
            _ => holders.contains(&step.id) || touched.overlaps(step),
        };
        // The file of a finished `once` step may hold someone's work by now.
        if *decision == Decision::Skip(SkipReason::Unchanged) && !is_script(step) && is_affected() {
            *decision = Decision::Run(RunReason::Affected);
        }
        if is_live && decision.has_work() {
            touched.add(step);
            options_change |= matches!(&step.action, Action::Config(_));
        }
    }
}

fn add_watchers(plan: &mut Plan, steps: &[Step], intent: &Intent) {
    let watchers = Watchers::new(steps, intent.purpose.is_live());
    // A `rerun` does not run them, and leaves them due for the next boot, update or repair.
    let waits = |decision: Decision| {
        decision.is_finished()
            || !intent.purpose.is_live() && decision == Decision::Skip(SkipReason::NotSelected)
    };
    for (at, step) in steps.iter().enumerate() {
        let found = watchers.of(step).into_iter().filter(|&it| waits(plan.steps[it].decision));
        plan.steps[at].watchers = found.collect();
    }
}

#[cfg(test)]
mod tests;
