//! Working out the applied state from a journal.
//!
//! The first release of bootpack-vm kept no other state, and an old stub can still run it between
//! two runs of this one. The same reading rebuilds a state file that is damaged.

use bootpack_bundle::report::State;
use bootpack_bundle::{BundleStage, Location};

use crate::applied::{AppliedStep, Update, Version};
use crate::identity::{BootId, InstanceId};
use crate::journal::{Done, Event, Run};

/// What the state file lacks. With `is_lost`, that is missing or damaged.
pub fn recover(events: &[Event], is_lost: bool) -> Vec<(InstanceId, Update)> {
    let mut recovered = updates(if is_lost { events } else { unknown_to_state_file(events) });
    recovered.extend(versions(events, is_lost));
    recovered
}

/// The first release went by the machine id whenever the store was a folder.
pub fn former_id(store: &Location) -> Option<InstanceId> {
    matches!(store, Location::Folder(_)).then(InstanceId::from_machine_id)
}

/// The events of the runs that the state file knows nothing of.
fn unknown_to_state_file(events: &[Event]) -> &[Event] {
    let began = |event: &Event, keeps_state| matches!(event, Event::Began(it) if it.keeps_applied_state == keeps_state);
    let Some(last_known) = events.iter().rposition(|event| began(event, true)) else {
        return events;
    };
    let later = &events[last_known..];
    &later[later.iter().position(|event| began(event, false)).unwrap_or(later.len())..]
}

fn updates(events: &[Event]) -> Vec<(InstanceId, Update)> {
    let (mut instance, mut boot) = (InstanceId(String::new()), BootId(String::new()));
    let mut updates = Vec::new();
    for event in events {
        let update = match event.clone() {
            Event::Began(began) => {
                (instance, boot) =
                    (InstanceId(began.report.instance_id), BootId(began.report.boot_id));
                continue;
            }
            Event::StepEnded(_) => continue,
            Event::Done(Done { instance_id, id, fingerprint, rebooted }) => {
                let step = AppliedStep::new(fingerprint, true, rebooted);
                updates.push((instance_id, Update::Applied(id, step)));
                continue;
            }
            Event::StepBegan { id, .. } | Event::Forgotten { id } => Update::Forgotten(id),
            Event::Ended(ended) => Update::at_end(ended.state, ended.step, ended.stopped, &boot),
        };
        updates.push((instance.clone(), update));
    }
    updates
}

/// The versions that were run last by a bootpack-vm that kept no list of them. With `is_lost`, the
/// state file's own list is gone, and every run counts.
fn versions(events: &[Event], is_lost: bool) -> Vec<(InstanceId, Update)> {
    let is_listed = |event: &Event| matches!(event, Event::Began(it) if it.purpose.is_some());
    let start = events.iter().rposition(is_listed).filter(|_| !is_lost).map_or(0, |at| at + 1);
    let runs = events[start..].chunk_by(|_, next| !matches!(next, Event::Began(_)));
    let boots = runs.filter_map(Run::latest).filter(|run| run.report().stage == BundleStage::Boot);
    let update = |Run { began, .. }| {
        let version = Version {
            store: began.store,
            manifest: began.report.digest,
            key: began.signer,
            has_succeeded: began.report.state == State::Succeeded,
            is_rolling_back: false,
        };
        (InstanceId(began.report.instance_id), Update::Version(version.into()))
    };
    boots.map(update).collect()
}

#[cfg(test)]
mod tests;
