use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use xattr::FileExt;

use super::*;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check};

fn file(machine: &TestMachine, attributes: Value, content: Value) -> File {
    parse(
        json!({"destination": machine.path("/etc/x"), "attributes": attributes, "content": content}),
    )
}

#[test]
fn check_says_how_a_file_differs_and_apply_mends_just_that() {
    // What is there, the runner's attributes, what check says, and the mode afterwards.
    let table = [
        (None, json!({}), Some("is missing"), 0o644),
        (None, json!({"mode": "0750"}), Some("is missing"), 0o750),
        (Some(("new", 0o640)), json!({}), None, 0o640),
        (Some(("old", 0o640)), json!({}), Some("has other content"), 0o640),
        (Some(("longer", 0o600)), json!({}), Some("has other content"), 0o600),
        (Some(("new", 0o640)), json!({"mode": "0644"}), Some("has another mode or owner"), 0o644),
    ];
    for (before, attributes, difference, mode) in table {
        for is_blob in [false, true] {
            let machine = TestMachine::new();
            if let Some((text, mode)) = before {
                machine.write("/etc/x", text);
                machine.chmod("/etc/x", mode);
            }
            let content = if is_blob { machine.blob(b"new") } else { json!({"text": "new"}) };
            let file = file(&machine, attributes.clone(), content);
            let expected =
                difference.map(|how| Check::Differs(format!("{} {how}", file.destination)));
            assert_eq!(machine.check(&file).unwrap(), expected.unwrap_or(Check::InPlace));
            assert_eq!(machine.path("/etc").exists(), before.is_some(), "check wrote something");
            assert_eq!(machine.apply(&file).unwrap() == Applied::Changed, difference.is_some());
            assert_eq!(machine.check(&file).unwrap(), Check::InPlace);
            assert_eq!((machine.read("/etc/x").as_str(), machine.mode("/etc/x")), ("new", mode));
        }
    }
}

#[test]
fn a_failed_download_keeps_the_old_file_and_leaves_no_other() {
    let machine = TestMachine::new();
    machine.write("/etc/x", "old");
    let file = file(&machine, json!({}), machine.blob(b"new"));
    machine.downloads.take();
    machine.apply(&file).unwrap_err();
    assert_eq!(
        (machine.read("/etc/x").as_str(), disk::entries(machine.path("/etc")).count()),
        ("old", 1)
    );
}

#[test]
fn a_secret_makes_a_readable_file_private() {
    let machine = TestMachine::new();
    machine.write("/etc/x", "old");
    machine.downloads.borrow_mut().insert("version".to_owned(), b"hush".to_vec());
    machine.apply(&file(&machine, json!({}), json!({"secret": "version"}))).unwrap();
    assert_eq!((machine.read("/etc/x").as_str(), machine.mode("/etc/x")), ("hush", 0o600));
}

#[test]
fn a_link_to_a_private_file_is_replaced_by_a_private_file() {
    let machine = TestMachine::new();
    machine.write("/etc/real", "old");
    machine.chmod("/etc/real", 0o4600);
    symlink("real", machine.path("/etc/x")).unwrap();
    machine.apply(&file(&machine, json!({}), json!({"text": "new"}))).unwrap();
    assert_eq!((machine.read("/etc/real").as_str(), machine.mode("/etc/x")), ("old", 0o600));
}

#[test]
fn a_new_mode_does_not_reach_a_file_s_other_names() {
    let machine = TestMachine::new();
    machine.write("/etc/other", "new");
    machine.chmod("/etc/other", 0o600);
    fs::hard_link(machine.path("/etc/other"), machine.path("/etc/x")).unwrap();
    machine.apply(&file(&machine, json!({"mode": "0666"}), json!({"text": "new"}))).unwrap();
    assert_eq!((machine.mode("/etc/other"), machine.mode("/etc/x")), (0o600, 0o666));
}

#[test]
fn a_replaced_file_does_not_gain_its_folder_s_default_acl() {
    let machine = TestMachine::new();
    machine.write("/etc/x", "old");
    machine.chmod("/etc/x", 0o640);
    // The kernel's form: a version, then a tag, permissions and id for the owner, user 4000, the
    // group, the mask and others.
    let entries = [(1u16, 6u16, !0u32), (2, 6, 4000), (4, 4, !0), (16, 6, !0), (32, 0, !0)];
    let entries = entries.map(|(tag, may, id)| {
        [&tag.to_le_bytes()[..], &may.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    let acl = [vec![2, 0, 0, 0], entries.concat()].concat();
    xattr::set(machine.path("/etc"), "system.posix_acl_default", &acl).unwrap();
    machine.apply(&file(&machine, json!({}), json!({"text": "new"}))).unwrap();
    let replaced = fs::File::open(machine.path("/etc/x")).unwrap();
    assert_eq!(
        (replaced.get_xattr("system.posix_acl_access").unwrap(), machine.mode("/etc/x")),
        (None, 0o640)
    );
}

#[test]
fn a_bare_name_is_written_for_each_run() {
    let machine = TestMachine::new();
    let bare: File = parse(json!({"destination": "x", "content": {"text": "new"}}));
    machine.apply(&bare).unwrap();
    assert!(matches!(machine.check(&bare).unwrap(), Check::AlwaysActs(_)));
    assert_eq!(machine.read("/var/lib/bootpack/tmp/site+default/x"), "new");
}

#[test]
fn a_file_whose_step_is_gone_is_put_back_only_with_pruning() {
    for (prunes, expected) in [(false, "new"), (true, "old")] {
        let mut machine = TestMachine::new();
        machine.rules.prunes = prunes;
        machine.write("/etc/x", "old");
        for text in ["first", "new"] {
            machine.apply(&file(&machine, json!({}), json!({"text": text}))).unwrap();
        }
        machine.undo_all();
        assert_eq!(machine.read("/etc/x"), expected);
    }
}
