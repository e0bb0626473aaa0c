//! Carries out the part of a plan that comes before the first step.

use std::slice;

use anyhow::Result;
use bootpack_bundle::Step;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::codes::UNDO_FAILED;
use bootpack_runners::kinds::{self, UndoRecord, Undone};
use bootpack_runners::originals::{self, Pass};
use bootpack_runners::system::systemd;
use bootpack_runners::{StepContext, repair_package_sources};

use super::services::{Attempt, Services};
use crate::applied::{StateFile, Update};
use crate::journal::{Event, Recorder};
use crate::planner::{Decision, Plan, SkipReason, Undo};
use crate::process::{OUTSIDE_STEPS, StepOutput};

const RUNNER_GONE: &str = "its runner is gone";

/// Returns what became of each thing.
pub fn carry_out(
    plan: &Plan,
    services: &Services,
    applied: &mut StateFile,
    recorder: &mut Recorder,
    output: &mut StepOutput,
) -> Result<Vec<Undone>> {
    let (mut must_sync, mut undone) = (false, Vec::new());
    for undo in &plan.undo {
        let (id, records) = match undo {
            Undo::Unset(record) => (OUTSIDE_STEPS, slice::from_ref(record)),
            Undo::Removed { id, records } => (id.as_str(), &records[..]),
        };
        let is_runner = id.starts_with(Step::RUNNER_PREFIX);
        let reason = if is_runner { RUNNER_GONE } else { "its option is no longer set" };
        undone.extend(services.with_context(Attempt::unlimited(id), output, |context| {
            undo_records(records, reason, context)
        })?);
        if let Undo::Removed { id, .. } = undo {
            // Losing this line matters only for a step that would then be skipped.
            let was_finished = applied.state().step(id).is_none_or(|step| step.once);
            let written = applied.write(Update::Forgotten(id.clone()));
            if was_finished {
                written?
            } else {
                recorder.tolerate(written)
            }
            must_sync |= was_finished;
            recorder.note(&Event::Forgotten { id: id.clone() });
        }
    }
    if must_sync {
        applied.sync()?;
    }
    let steps =
        plan.steps.iter().filter(|it| it.decision != Decision::Skip(SkipReason::OtherSystem));
    let records =
        steps.filter(|it| !it.step.is_runner()).flat_map(|it| kinds::undo_records(&it.step.action));
    let units: Vec<_> = records
        .filter_map(|it| if let UndoRecord::Units(name) = it { Some(name) } else { None })
        .collect();
    let units: Vec<_> = units.iter().map(String::as_str).collect();
    services.with_context(Attempt::unlimited(OUTSIDE_STEPS), output, |context| {
        if !plan.pruned.is_empty() {
            undone.extend(put_back(plan, Pass::BeforeSteps, context)?);
        }
        // An option's repositories outlast the option, and so can clash with others on any boot.
        if let Err(error) = repair_package_sources(context.machine, context.supervisor) {
            context.supervisor.log(&format!("warning: {error:#}"));
        }
        systemd::restart_after_undo(context, &units)
    })?;
    Ok(undone)
}

/// Puts back the files of the runners that are gone, and says what became of each.
pub fn put_back(plan: &Plan, pass: Pass, context: &StepContext) -> Result<Vec<Undone>> {
    let undone = originals::put_back(context, &plan.pruned, pass)
        .with_code(UNDO_FAILED, || "cannot undo a removed runner")?;
    for result in &undone {
        match result {
            Undone::Reverted(what) => context.supervisor.log(&format!("{what}: {RUNNER_GONE}")),
            Undone::Kept(what) => context.supervisor.warn(what),
            Undone::NothingToDo => {}
        }
    }
    Ok(undone)
}

/// Says what became of each. `reason` follows what was put back.
pub fn undo_records(
    records: &[UndoRecord],
    reason: &str,
    context: &StepContext,
) -> Result<Vec<Undone>> {
    let mut results = Vec::new();
    for record in records {
        let undone = kinds::undo(record, context)
            .with_code(UNDO_FAILED, || "cannot undo what the bundle no longer has")?;
        match &undone {
            Undone::Reverted(what) => context.supervisor.log(&format!("{what}: {reason}")),
            Undone::Kept(what) => context.supervisor.log(what),
            Undone::NothingToDo => {}
        }
        results.push(undone);
    }
    Ok(results)
}
