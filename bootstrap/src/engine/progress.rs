//! What goes into the applied state before and after a step, so that a kill or a power cut at any
//! moment leaves no step counted as finished that is not.

use anyhow::Result;
use bootpack_runners::kinds;

use super::request::RunRequest;
use crate::applied::{AppliedStep, StateFile, Update, Version};
use crate::journal::{Done, Event, Recorder};
use crate::planner::{self, Decision, PlannedStep, RunReason};
use crate::purpose::Purpose;

/// A `once` step does not start unless its end could be recorded too.
pub fn record_start(
    planned: &PlannedStep,
    purpose: Purpose,
    start_ms: u64,
    applied: &mut StateFile,
    recorder: &mut Recorder,
) -> Result<()> {
    let id = || planned.step.id.clone();
    let began = Event::StepBegan { id: id(), start_ms };
    // A repair's steps are due already, and a handler keeps its own note of being due.
    if purpose == Purpose::Repair || planned.decision == Decision::Run(RunReason::Handler) {
        recorder.note(&began);
        return Ok(());
    }
    let is_once = planner::runs_once(planned.step);
    if is_once {
        recorder.commit(&began)?
    } else {
        recorder.note(&began)
    }
    // Any boot runs such a step again, but an update back to that version would skip it.
    let replaces_skippable = purpose.is_live() && applied.state().step(&planned.step.id).is_some();
    if is_once || planned.replaces_finished {
        applied.write(Update::Forgotten(id()))?;
    } else if replaces_skippable {
        applied.write(Update::Unfinished(id()))?;
    }
    if planned.replaces_finished || replaces_skippable { applied.sync() } else { Ok(()) }
}

/// Call this before the change that makes these steps due.
pub fn record_due<'a>(ids: impl Iterator<Item = &'a str>, applied: &mut StateFile) -> Result<()> {
    let new: Vec<_> = ids.filter(|id| !applied.state().is_due(id)).collect();
    new.iter().try_for_each(|&id| applied.write(Update::Due(id.to_owned())))?;
    if new.is_empty() { Ok(()) } else { applied.sync() }
}

pub struct Success {
    pub purpose: Purpose,
    pub rebooted: bool,
    pub ran_programs: bool,
}

impl Success {
    /// The applied state comes first, so that `status` never calls a step finished that would run
    /// again. Before it come a program's own writes, which a power cut must not undo after that.
    pub fn record(
        self,
        planned: &PlannedStep,
        applied: &mut StateFile,
        recorder: &mut Recorder,
    ) -> Result<()> {
        let Self { purpose, rebooted, ran_programs } = self;
        let (id, fingerprint) = (planned.step.id.clone(), planned.fingerprint);
        let once = rebooted || planner::runs_once(planned.step);
        let is_recorded = !applied.state().is_unfinished(&id)
            && applied.state().step(&id).is_some_and(|last| last.fingerprint == fingerprint);
        if is_recorded && !once {
            return Ok(());
        }
        if ran_programs && (once || purpose.is_live()) {
            applied.file.sync_filesystem()?;
        }
        let undo = kinds::undo_records(&planned.step.action);
        let step = AppliedStep { fingerprint, once, rebooted, undo };
        let written = applied.write(Update::Applied(id.clone(), step));
        if once {
            written.and_then(|()| applied.sync())?;
            let instance_id = applied.state().instance().clone();
            recorder.note(&Event::Done(Done { instance_id, id, fingerprint, rebooted }));
        } else {
            recorder.tolerate(written);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Begun,
    /// Every step has succeeded.
    Succeeded,
    /// The run's end is recorded, so a further rollback means to go somewhere else.
    Ended,
}

/// Notes which version of the bundle the machine is on. A boot of the same one writes nothing.
pub fn record_version(
    request: &RunRequest,
    progress: Progress,
    applied: &mut StateFile,
) -> Result<()> {
    let manifest = request.pins.manifest;
    let same = applied.state().history().current().filter(|it| it.manifest == manifest);
    let version = Version {
        store: request.store.clone(),
        manifest,
        key: request.pins.key.clone(),
        has_succeeded: progress == Progress::Succeeded || same.is_some_and(|it| it.has_succeeded),
        is_rolling_back: match request.purpose {
            Purpose::Rollback => progress != Progress::Ended,
            _ => progress == Progress::Begun && same.is_some_and(|it| it.is_rolling_back),
        },
    };
    if same == Some(&version) { Ok(()) } else { applied.write(Update::Version(version.into())) }
}
