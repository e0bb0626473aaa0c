//! What no comparison with Ansible shows: `check`, and undoing.

use std::process::Command;

use bootpack_bundle::Task;
use serde_json::{Value, json};

use crate::testing::{TestMachine, parse};
use crate::undo::Undone;
use crate::{Applied, Check};

fn task(operations: &[Value]) -> Task {
    let operations = Vec::from_iter(operations.iter().map(|it| json!({"files": it})));
    parse(json!({"playbook": "/site.yml", "name": "test", "line": 1, "operations": operations}))
}

/// One of each kind of change that can be undone, below `/t`.
fn operations(machine: &TestMachine) -> Vec<Value> {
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
    operations.into()
}

fn snapshot(machine: &TestMachine) -> String {
    let script = "find . -printf '%p %y %m %l\n' | sort; grep -r '' . | sort";
    let found = Command::new("sh").args(["-c", script]).current_dir(machine.path("/t")).output();
    String::from_utf8(found.unwrap().stdout).unwrap()
}

#[test]
fn check_changes_nothing_and_undo_puts_everything_back() {
    let mut machine = TestMachine::new();
    machine.rules.prunes = true;
    let operations = operations(&machine);
    let original = snapshot(&machine);
    for count in 1..=operations.len() {
        let task = task(&operations[..count]);
        let before = snapshot(&machine);
        assert!(matches!(machine.check(&task).unwrap(), Check::Differs(_)), "{count}");
        assert_eq!(snapshot(&machine), before);
        assert_eq!(machine.apply(&task).unwrap(), Applied::Changed);
        assert_eq!(machine.check(&task).unwrap(), Check::InPlace, "{count}");
    }
    machine.undo_all();
    assert_eq!(snapshot(&machine), original);
}

#[test]
fn a_file_that_someone_has_changed_since_is_kept() {
    let mut machine = TestMachine::new();
    machine.rules.prunes = true;
    machine.apply(&task(&operations(&machine))).unwrap();
    machine.write("/t/edited", "old\none\ntwo\nmine\n");
    let kept = machine.undo_all().into_iter().filter(|it| matches!(it, Undone::Kept(_)));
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
        machine.check(&task(&[operation])).unwrap()
    };
    let touched = json!({"touched": {"modified": true, "accessed": true}});
    assert!(
        matches!(check("/gone", "file".into()), Check::Differs(how) if how.ends_with("does not exist"))
    );
    assert!(matches!(check("/gone", touched.clone()), Check::Differs(_)));
    assert!(matches!(check("/there", touched), Check::AlwaysActs(_)));
}
