//! What no comparison with Ansible shows: `check`, and undoing.

use std::collections::BTreeSet;
use std::process::Command;

use bootpack_bundle::task::FileOperation;
use serde_json::{Value, json};

use crate::kinds::{Applied, Check, Undone};
use crate::originals::{self, Pass};
use crate::testing::{TestMachine, parse};

/// One of each kind of change that can be undone, below `/t`.
fn operations(machine: &TestMachine) -> Vec<FileOperation> {
    for name in ["copied", "edited", "removed", "relinked", "private", "sysctl", "fstab", "from/a"]
    {
        machine.write(&format!("/t/{name}"), "old\n");
    }
    let at = |name: &str| machine.path("/t").join(name);
    let text = json!({"bundle": {"text": "new\n"}});
    let line = |text: &str| json!({"line": {"text": text}});
    let operations: [Value; 12] = [
        json!({"copy": {"path": at("copied"), "origin": text, "access": {"mode": "0600"}}}),
        json!({"copy": {"path": at("made/deep/"), "name": "file", "origin": text}}),
        json!({"copy": {"path": at("to"), "origin": {"node": at("from")}, "rules": "remote_source"}}),
        json!({"edit": {"path": at("edited"), "change": line("one"), "if_missing": "fail"}}),
        json!({"edit": {"path": at("edited"), "change": line("two"), "if_missing": "fail"}}),
        json!({"edit": {"path": at("new/file"), "change": line("one"), "if_missing": "create"}}),
        json!({"path": {"path": at("removed"), "kind": "absent"}}),
        json!({"path": {"path": at("relinked"), "kind": {"link": "edited"}, "force": true}}),
        json!({"path": {"path": at("hard"), "kind": {"hard_link": at("from/a")}}}),
        json!({"path": {"path": at("private"), "kind": "file", "access": {"mode": "go="}}}),
        json!({"sysctl": {"name": "a", "value": "1", "file": at("sysctl"),
            "reload": false, "set": false, "ignores_unknown": false}}),
        json!({"mount": {"path": "/a", "state": "in_fstab", "source": "b", "fstab": at("fstab"),
            "fields": ["nfs", "defaults", "0", "0"]}}),
    ];
    operations.into_iter().map(parse).collect()
}

fn check(operation: &FileOperation, machine: &TestMachine) -> Check {
    super::check(operation, &"/site.yml".parse().unwrap(), &machine.step()).unwrap()
}

fn apply(operation: &FileOperation, machine: &TestMachine) -> Applied {
    super::apply(operation, &"/site.yml".parse().unwrap(), &machine.step()).unwrap()
}

fn snapshot(machine: &TestMachine) -> String {
    let script = "find . -printf '%p %y %m %l\n' | sort; grep -r '' . | sort";
    let found = Command::new("sh").args(["-c", script]).current_dir(machine.path("/t")).output();
    String::from_utf8(found.unwrap().stdout).unwrap()
}

fn undo_all(machine: &TestMachine) -> Vec<Undone> {
    let gone = BTreeSet::from([machine.step().id.to_owned()]);
    originals::put_back(&machine.step(), &gone, Pass::BeforeSteps).unwrap()
}

#[test]
fn check_changes_nothing_and_undo_puts_everything_back() {
    let mut machine = TestMachine::new();
    machine.prune_removed();
    let operations = operations(&machine);
    let original = snapshot(&machine);
    for operation in &operations {
        let before = snapshot(&machine);
        assert!(matches!(check(operation, &machine), Check::Differs(_)), "{operation:?}");
        assert_eq!(snapshot(&machine), before);
        assert_eq!(apply(operation, &machine), Applied::Changed);
        assert_eq!(check(operation, &machine), Check::InPlace, "{operation:?}");
    }
    undo_all(&machine);
    assert_eq!(snapshot(&machine), original);
}

#[test]
fn a_file_that_someone_has_changed_since_is_kept() {
    let mut machine = TestMachine::new();
    machine.prune_removed();
    for operation in operations(&machine) {
        apply(&operation, &machine);
    }
    machine.write("/t/edited", "old\none\ntwo\nmine\n");
    let kept = undo_all(&machine).into_iter().filter(|it| matches!(it, Undone::Kept(_)));
    assert!(
        matches!(&Vec::from_iter(kept)[..], [Undone::Kept(what)] if what.contains("/t/edited"))
    );
    assert_eq!(machine.read("/t/edited"), "old\none\ntwo\nmine\n");
}

#[test]
fn check_reports_a_task_that_would_fail_and_one_that_always_changes() {
    let machine = TestMachine::new();
    machine.write("/there", "");
    let check = |path: &str, kind: Value| {
        let operation = json!({"path": {"path": machine.path(path), "kind": kind}});
        check(&parse(operation), &machine)
    };
    let touched = json!({"touched": {"modified": true, "accessed": true}});
    assert!(
        matches!(check("/gone", "file".into()), Check::Differs(how) if how.ends_with("does not exist"))
    );
    assert!(matches!(check("/gone", touched.clone()), Check::Differs(_)));
    assert!(matches!(check("/there", touched), Check::CannotTell(_)));
}
