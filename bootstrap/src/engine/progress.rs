//! What goes into the applied state before and after a step, so that a kill or a power cut at any
//! moment leaves no step counted as finished that is not.

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_runners::owed::{Debt, Owed};

use super::request::RunRequest;
use crate::applied::{AppliedStep, Note, Ran, RunState, Update, Version};
use crate::journal::{Done, Event, Recorder};
use crate::planner::PlannedStep;
use crate::purpose::Purpose;

/// A `once` step does not start unless its end could be recorded too.
pub fn record_start(
    planned: &PlannedStep,
    start_ms: u64,
    state: &RunState,
    recorder: &mut Recorder,
) -> Result<()> {
    let id = &planned.step.id;
    let began = Event::StepBegan { id: id.clone(), start_ms };
    if state.boot.borrow().ran.contains_key(id) {
        state.note(Note::Started(id.clone()));
    }
    if planned.step.runs_once() {
        recorder.commit(&began)?
    } else {
        recorder.note(&began)
    }
    // A finished step that is owed stays so until it succeeds.
    if !planned.decision.is_finished() && (planned.step.runs_once() || planned.replaces_finished) {
        state.write(Update::Forgotten(id.clone()))?;
        if planned.replaces_finished {
            state.sync()?;
        }
    }
    Ok(())
}

pub struct Success {
    pub purpose: Purpose,
    pub rebooted: bool,
    pub ran_programs: bool,
    /// Of the values of the step's secrets.
    pub secrets: Option<Digest>,
}

impl Success {
    /// The applied state comes first, so that `status` never calls a step finished that would run
    /// again. Before it come a program's own writes, which a power cut must not undo after that.
    pub fn record(
        self,
        planned: &PlannedStep,
        state: &RunState,
        recorder: &mut Recorder,
    ) -> Result<()> {
        let Self { purpose, rebooted, ran_programs, secrets } = self;
        let PlannedStep { step, fingerprint, .. } = *planned;
        let id = step.id.clone();
        let once = rebooted || step.runs_once();
        let is_known =
            state.applied().step(&id).is_some_and(|last| last.fingerprint == fingerprint);
        if once || !is_known || state.has(&Debt::Step(id.clone())) {
            if ran_programs && (once || purpose.is_live()) {
                state.file.borrow_mut().with_file(|file| file.sync_filesystem())?;
            }
            let written = state
                .write(Update::Applied(id.clone(), AppliedStep::new(fingerprint, once, rebooted)));
            if once { written.and_then(|()| state.sync())? } else { recorder.tolerate(written) }
        }
        if once {
            let instance_id = state.applied().instance().clone();
            recorder.note(&Event::Done(Done {
                instance_id,
                id: id.clone(),
                fingerprint,
                rebooted,
            }));
        }
        state.note(Note::Succeeded(id, Ran { fingerprint, secrets }));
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
pub fn record_version(request: &RunRequest, progress: Progress, state: &RunState) -> Result<()> {
    let manifest = request.pins.manifest;
    let current = state.applied().history().current().cloned();
    let same = current.as_ref().filter(|version| version.manifest == manifest);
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
    if same == Some(&version) { Ok(()) } else { state.write(Update::Version(version.into())) }
}
