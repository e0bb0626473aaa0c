use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;

use bootpack_bundle::Digest;

use super::*;
use crate::testing::TestMachine;
use crate::{StepContext, Undone, disk};

/// As the runner `name` would.
fn change(machine: &TestMachine, name: &str, path: &str, text: &str, edit: fn(Digest) -> Edit) {
    let id = format!("runner:{name}");
    let step = StepContext { id: &id, ..machine.step() };
    keep(&step, &machine.path(path), edit(Digest::of(text))).unwrap();
    disk::write_bytes(&machine.path(path), text.as_bytes(), &disk::with_mode(0o600)).unwrap();
}

fn write(machine: &TestMachine, name: &str, path: &str, text: &str) {
    change(machine, name, path, text, |digest| Edit::Replace(Held::File(digest)));
}

/// Prunes as a later run would, and returns what is said to stay.
fn remove(machine: &mut TestMachine, name: &str) -> Vec<String> {
    machine.prune_removed();
    let gone = BTreeSet::from([format!("runner:{name}")]);
    let results = [Pass::BeforeSteps, Pass::AfterSteps]
        .into_iter()
        .flat_map(|pass| put_back(&machine.step(), &gone, pass).unwrap());
    results.filter_map(|it| if let Undone::Kept(why) = it { Some(why) } else { None }).collect()
}

fn pruning() -> TestMachine {
    let mut machine = TestMachine::new();
    machine.prune_removed();
    machine.write("/etc/x", "theirs");
    machine.chmod("/etc/x", 0o664);
    machine
}

#[test]
fn the_first_file_or_link_comes_back_after_any_number_of_versions() {
    let mut machine = pruning();
    symlink("x", machine.path("/etc/link")).unwrap();
    for version in ["one", "two"] {
        for path in ["/etc/x", "/etc/link", "/opt/new/deep/file"] {
            write(&machine, "a", path, version);
        }
    }
    assert_eq!(remove(&mut machine, "a"), [""; 0]);
    assert_eq!((machine.read("/etc/x"), machine.mode("/etc/x")), ("theirs".to_owned(), 0o664));
    assert_eq!(fs::read_link(machine.path("/etc/link")).unwrap().to_str(), Some("x"));
    assert!(!machine.path("/opt").exists());
    assert_eq!(disk::entries(machine.path("/var/lib/bootpack/originals")).count(), 1);
}

#[test]
fn someone_s_change_is_kept_even_when_a_step_has_amended_the_file_since() {
    for amends_again in [false, true] {
        let mut machine = pruning();
        change(&machine, "a", "/etc/x", "theirs+a", Edit::Amend);
        machine.write("/etc/x", "edited");
        if amends_again {
            change(&machine, "a", "/etc/x", "edited+a", Edit::Amend);
        }
        assert!(remove(&mut machine, "a")[0].contains("something else has changed it"));
        assert!(machine.read("/etc/x").starts_with("edited"));
    }
}

#[test]
fn a_file_that_two_steps_amended_goes_back_when_either_is_gone() {
    for name in ["a", "b"] {
        let mut machine = pruning();
        change(&machine, "a", "/etc/x", "theirs+a", Edit::Amend);
        change(&machine, "b", "/etc/x", "theirs+a+b", Edit::Amend);
        assert_eq!(remove(&mut machine, name), [""; 0]);
        assert_eq!(machine.read("/etc/x"), "theirs");
    }
}

#[test]
fn a_folder_goes_with_the_last_file_in_it_and_never_with_someone_else_s() {
    let mut machine = pruning();
    write(&machine, "a", "/opt/shared/a", "a");
    write(&machine, "a", "/opt/used/a", "a");
    write(&machine, "b", "/opt/shared/b", "b");
    machine.write("/opt/used/results", "data");
    remove(&mut machine, "a");
    assert_eq!(machine.read("/opt/shared/b"), "b");
    remove(&mut machine, "b");
    assert!(!machine.path("/opt/shared").exists());
    assert_eq!(machine.read("/opt/used/results"), "data");
}

#[test]
fn a_mode_goes_back_without_a_copy() {
    let mut machine = pruning();
    change(&machine, "a", "/etc/x", "theirs", |_| Edit::Attributes);
    assert_eq!(disk::entries(machine.path("/var/lib/bootpack/originals")).count(), 1);
    remove(&mut machine, "a");
    assert_eq!(machine.mode("/etc/x"), 0o664);
}

#[test]
fn nothing_is_put_back_on_a_guess() {
    let mut machine = pruning();
    machine.step().originals.start(["runner:earlier".to_owned()].into()).unwrap();
    write(&machine, "earlier", "/etc/x", "second version");
    assert!(remove(&mut machine, "earlier")[0].contains("is not known"));

    write(&machine, "a", "/etc/x", "ours");
    let copy = machine.step().originals.copy(&Digest::of("second version"));
    fs::write(copy, "damaged").unwrap();
    assert!(remove(&mut machine, "a")[0].contains("no copy"));
    assert_eq!(machine.read("/etc/x"), "ours");
}

#[test]
fn without_prune_removed_nothing_is_kept() {
    let machine = TestMachine::new();
    write(&machine, "a", "/etc/x", "ours");
    assert!(!machine.path("/var/lib/bootpack").exists());
}
