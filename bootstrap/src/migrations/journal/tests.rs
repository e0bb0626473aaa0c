use std::fs;

use bootpack_bundle::Digest;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::applied::{AppliedStep, Recovered, StateFile};
use crate::identity::BootId;
use crate::journal::Done;

fn instance(id: &str) -> InstanceId {
    InstanceId(id.to_owned())
}

fn began(keeps_applied_state: bool) -> Event {
    let report = json!({
        "bundle": {"deployment": "d", "name": "n"}, "digest": Digest::of(""), "state": "running", "instance_id": "7",
        "boot_id": "b", "booted_at_ms": 0, "started_at_ms": 0, "duration_ms": 0, "step_count": 0,
    });
    let signer = "MCowBQYDK2VwAyEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    serde_json::from_value(json!({"began": {
        "name": "d+n", "report": report, "store": "/store", "signer": signer, "executor": "1-1",
        "keeps_applied_state": keeps_applied_state,
    }}))
    .unwrap()
}

fn step_began() -> Event {
    Event::StepBegan { id: "x".to_owned(), start_ms: 0 }
}

fn done(version: &str) -> Event {
    Event::Done(Done {
        instance_id: instance("7"),
        id: "x".to_owned(),
        fingerprint: Digest::of(version),
        rebooted: false,
    })
}

fn applied(version: &str) -> Update {
    let step = AppliedStep::new(Digest::of(version), true, false);
    Update::Applied("x".to_owned(), step)
}

fn open(folder: &TempDir, journal: &[Event]) -> StateFile {
    open_as(folder, "7", None, journal)
}

fn open_as(
    folder: &TempDir,
    id: &str,
    former_id: Option<InstanceId>,
    journal: &[Event],
) -> StateFile {
    let recovered = Recovered { former_id, updates: &|is_lost| recover(journal, is_lost) };
    StateFile::open(folder.path().join("state"), instance(id), recovered).unwrap()
}

fn version(file: &StateFile) -> Option<&'static str> {
    let fingerprint = file.state().step("x")?.fingerprint;
    ["a", "b"].into_iter().find(|version| Digest::of(version) == fingerprint)
}

#[test]
fn the_journal_counts_only_for_runs_that_kept_no_state() {
    let (old, new) = (|| began(false), || began(true));
    // The state file says "a". Then the journal, and the version that is applied.
    let table = [
        (vec![], Some("a")),
        (vec![new(), done("b")], Some("a")),
        (vec![old(), done("b"), new()], Some("a")),
        (vec![new(), old(), step_began(), done("b")], Some("b")),
        (vec![new(), old(), step_began()], None),
        (vec![new(), old()], Some("a")),
        // The first release compacts a journal to these lines alone.
        (vec![done("a"), done("b")], Some("b")),
    ];
    for (journal, expected) in table {
        let folder = TempDir::new().unwrap();
        open(&folder, &[]).write(applied("a")).unwrap();
        assert_eq!(version(&open(&folder, &journal)), expected, "{journal:?}");
        assert_eq!(version(&open(&folder, &[])), expected, "it was not saved");
    }
}

#[test]
fn a_damaged_or_missing_file_is_rebuilt_from_the_journal() {
    let journal = [began(true), step_began(), done("a"), began(true), step_began(), done("b")];
    for lost_bytes in [Some(10), Some(usize::MAX), None] {
        let folder = TempDir::new().unwrap();
        let mut file = open(&folder, &[]);
        ["a", "b"].into_iter().for_each(|version| file.write(applied(version)).unwrap());
        let (path, bytes) =
            (&folder.path().join("state"), fs::read(folder.path().join("state")).unwrap());
        match lost_bytes {
            Some(lost) => fs::write(path, &bytes[..bytes.len().saturating_sub(lost)]).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        assert_eq!(version(&open(&folder, &journal)), Some("b"));
    }
}

#[test]
fn another_instance_starts_afresh_unless_it_is_this_one_under_its_former_id() {
    for (former_id, expected) in [(None, None), (Some(instance("7")), Some("a"))] {
        let folder = TempDir::new().unwrap();
        let file = open_as(&folder, "8", former_id, &[done("a")]);
        assert_eq!(version(&file), expected);
    }
}

#[test]
fn a_long_file_is_rewritten_to_the_same_state() {
    let folder = TempDir::new().unwrap();
    let mut file = open(&folder, &[]);
    let id = || "y".to_owned();
    let others = [
        Update::Forgotten(id()),
        Update::Rebooted(id()),
        Update::Rebooted(id()),
        Update::CutOff(id(), BootId(id())),
    ];
    for update in others.into_iter().chain(vec![applied("a"); 5000]) {
        file.write(update).unwrap();
    }
    open(&folder, &[]);
    assert!(folder.path().join("state").metadata().unwrap().len() < 1000);
    assert_eq!(open(&folder, &[]).state(), file.state());
}
