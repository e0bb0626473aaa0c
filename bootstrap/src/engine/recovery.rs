//! Picks up what earlier runs of the same name left. The caller holds that name's lock.

use anyhow::Result;
use bootpack_bundle::report::{Outcome, State};
use bootpack_bundle::{Digest, Location, Manifest};
use bootpack_runners::RunName;
use bootpack_runners::owed::{Debt, Owed};

use super::lineage;
use crate::append_file::{self, AppendFile};
use crate::applied::{AppliedState, Recovered, RunState, StateFile, ThisBoot};
use crate::identity::{BootId, InstanceId};
use crate::journal::{Began, Done, Journal, Run, records};
use crate::migrations::{self, Migration};
use crate::{console, paths, process, source};

/// Returns the last run of this boot. If that was killed, its step's processes are ended first.
pub fn end_killed_run(name: &RunName) -> Result<Option<Run>> {
    let previous = records::read(&paths::record(name))?;
    if let Some(step) = previous.as_ref().and_then(Run::running_step)
        && process::end_leftovers(&lineage::marks(name, &step.id))
    {
        console::say(format!("ended the processes of {} that a killed run left behind", step.id));
    }

    Ok(previous.map(Run::closed))
}

pub struct Opened {
    pub state: RunState,
    /// What is left to take over from an earlier release.
    pub migration: Option<Migration>,
    pub journal: AppendFile,
    pub was_interrupted: bool,
}

/// For the run that `began` describes.
pub fn open_state(began: &Began, manifest: &Manifest) -> Result<Opened> {
    let journal = Journal::open(&began.name)?;
    let instance = InstanceId(began.report.instance_id.clone());
    let updates = |is_lost| migrations::recover(&journal.events, is_lost);
    let recovered = Recovered { former_id: migrations::former_id(&began.store), updates: &updates };
    let applied = StateFile::open(paths::applied_state(&began.name), instance.clone(), recovered)?;
    let migration = Migration::if_due(&journal.events, applied.state());
    let interrupted = Run::latest(&journal.events).filter(|run| {
        run.report().state == State::Running && run.report().instance_id == instance.0
    });
    let finished = applied.state().steps().filter(|(_, step)| step.once).map(|(id, step)| Done {
        instance_id: instance.clone(),
        id: id.to_owned(),
        fingerprint: step.fingerprint,
        rebooted: step.rebooted,
    });
    let mut journal = journal.into_file(finished);
    if let Some(run) = &interrupted {
        let _ = run
            .closing_events()
            .iter()
            .try_for_each(|event| journal.append(&append_file::to_line(event)));
        console::say(format!(
            "the last run was interrupted{}",
            place_of_interruption(run, manifest)
        ));
    }
    let state = RunState::new(applied, ThisBoot::open(&began.name)?);
    Ok(Opened { state, migration, journal, was_interrupted: interrupted.is_some() })
}

/// The applied state as a run would find it. This writes nothing, and needs no lock.
pub fn read_state(
    name: &RunName,
    store: &Location,
    instance: InstanceId,
) -> Result<(AppliedState, Option<Migration>)> {
    let events =
        append_file::read(&paths::journal(name))?.map(|lines| lines.values).unwrap_or_default();
    let updates = |is_lost| migrations::recover(&events, is_lost);
    let recovered = Recovered { former_id: migrations::former_id(store), updates: &updates };
    let state = StateFile::read(&paths::applied_state(name), instance, recovered)?;
    let migration = Migration::if_due(&events, &state);
    Ok((state, migration))
}

/// The manifest that the machine ran last, unless that is `present` or the cache lacks it.
pub fn earlier_manifest(state: &AppliedState, present: Digest) -> Option<Manifest> {
    let last = state.history().current()?.manifest;
    (last != present).then(|| source::cached_manifest(&last))?
}

/// Adds a debt to the state of a bundle that is not running.
pub fn owe_in(name: &RunName, instance: InstanceId, debt: Debt) -> Result<()> {
    let recovered = Recovered { former_id: None, updates: &|_| Vec::new() };
    let applied = StateFile::open(paths::applied_state(name), instance, recovered)?;
    RunState::new(applied, ThisBoot::default()).add(&[debt])
}

/// After a power cut, only the start of a `once` step is sure to be the journal's last line.
fn place_of_interruption(run: &Run, manifest: &Manifest) -> String {
    let Some(last) = run.report().steps.last() else { return String::new() };
    let is_sure = run.report().boot_id == BootId::current().0
        || manifest.steps.iter().any(|step| step.id == last.id && step.runs_once());
    let relation = match last.outcome {
        Outcome::Running if is_sure => "during",
        Outcome::Running => "during or after",
        _ => "after",
    };
    format!(" {relation} {}", last.id)
}
