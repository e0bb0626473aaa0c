//! Picks up what earlier runs of the same name left. The caller holds that name's lock.

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::report::{Outcome, Report, State, StepReport};
use bootpack_bundle::{Location, Manifest};
use bootpack_runners::RunName;

use super::lineage;
use crate::append_file::{self, AppendFile};
use crate::applied::{AppliedState, StateFile, Update};
use crate::identity::{BootId, InstanceId};
use crate::journal::{Began, Done, Event, Journal, Run, records};
use crate::purpose::Purpose;
use crate::{console, paths, planner, process};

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

/// Returns the applied state, and the journal for the run that `began` describes.
pub fn open_state(began: &Began, manifest: &Manifest) -> Result<(StateFile, AppendFile)> {
    let journal = Journal::open(&began.name)?;
    let instance = InstanceId(began.report.instance_id.clone());
    let mut applied = StateFile::open(
        paths::applied_state(&began.name),
        instance.clone(),
        former_id(&began.store),
        &journal.events,
    )?;
    if began.purpose.is_some_and(Purpose::is_live) {
        for id in left_by_failed_boot(&began.name, &journal.events, applied.state())? {
            applied.write(Update::Unfinished(id))?;
        }
    }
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
    if let Some(run) = interrupted {
        let _ = run
            .closing_events()
            .iter()
            .try_for_each(|event| journal.append(&append_file::to_line(event)));
        console::say(format!(
            "the last run was interrupted{}",
            place_of_interruption(&run, manifest)
        ));
    }
    Ok((applied, journal))
}

/// The applied state as an update would find it. This writes nothing, and needs no lock.
pub fn read_state(name: &RunName, store: &Location, instance: InstanceId) -> Result<AppliedState> {
    let events = append_file::read(&paths::journal(name))?.map(|it| it.values).unwrap_or_default();
    let path = paths::applied_state(name);
    let mut state = StateFile::read(&path, instance.clone(), former_id(store), &events)?;
    for id in left_by_failed_boot(name, &events, &state)? {
        state.update(&instance, Update::Unfinished(id));
    }
    Ok(state)
}

/// The first release went by the machine id whenever the store was a folder.
fn former_id(store: &Location) -> Option<InstanceId> {
    matches!(store, Location::Folder(_)).then(InstanceId::from_machine_id)
}

/// The steps that every boot runs, and that the last one failed or did not reach. A boot does not
/// note these in the applied state, which would cost it a write for each step. An update does.
fn left_by_failed_boot(
    name: &RunName,
    journal: &[Event],
    state: &AppliedState,
) -> Result<Vec<String>> {
    let boot = BootId::current();
    let own = records::read(&paths::record(name))?.filter(|run| run.report().boot_id == boot.0);
    let failed_to_start = |run: &Report| run.state == State::Failed && run.step_count == 0;
    let reached = if own.is_none() && records::status(None)?.runs.iter().any(failed_to_start) {
        Vec::new()
    } else {
        let is_failed_boot = |run: &Run| {
            run.report().state != State::Succeeded
                && !run.began.purpose.is_some_and(Purpose::is_live)
        };
        let last = own.or_else(|| Run::latest(journal)).filter(is_failed_boot);
        let Some(last) = last else { return Ok(Vec::new()) };
        last.began.report.steps
    };
    let went_well = |step: &&StepReport| {
        matches!(step.outcome, Outcome::Succeeded | Outcome::Unchanged | Outcome::Skipped)
    };
    let fine: HashSet<_> = reached.iter().filter(went_well).map(|step| step.id.as_str()).collect();
    let left = state.steps().filter(|(id, step)| !step.once && !fine.contains(id));
    Ok(left.map(|(id, _)| id.to_owned()).collect())
}

/// After a power cut, only the start of a `once` step is sure to be the journal's last line.
fn place_of_interruption(run: &Run, manifest: &Manifest) -> String {
    let Some(last) = run.report().steps.last() else { return String::new() };
    let is_sure = run.report().boot_id == BootId::current().0
        || manifest.steps.iter().any(|step| step.id == last.id && planner::runs_once(step));
    let relation = match last.outcome {
        Outcome::Running if is_sure => "during",
        Outcome::Running => "during or after",
        _ => "after",
    };
    format!(" {relation} {}", last.id)
}
