use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check, disk};

/// Each entry is `PATH/ MODE`, `PATH MODE TEXT` or `PATH -> TARGET`.
fn tree(machine: &TestMachine, entries: &[&str]) -> Tree {
    let entry = |entry: &&str| match entry.split(' ').collect::<Vec<_>>()[..] {
        [path, "->", target] => json!({"path": path, "node": {"link": {"target": target}}}),
        [path, mode] => {
            json!({"path": path.trim_end_matches('/'), "node": {"folder": {"mode": mode}}})
        }
        [path, mode, text] => {
            json!({"path": path, "node": {"file": {"mode": mode, "content": {"text": text}}}})
        }
        _ => panic!("{entry}"),
    };
    parse(
        json!({"destination": machine.path("/top"), "entries": entries.iter().map(entry).collect::<Vec<_>>()}),
    )
}

#[track_caller]
fn merge(machine: &TestMachine, entries: &[&str]) {
    let tree = tree(machine, entries);
    assert!(matches!(machine.check(&tree).unwrap(), Check::Differs(_)));
    machine.apply(&tree).unwrap();
    assert_eq!(machine.check(&tree).unwrap(), Check::InPlace);
    assert_eq!(machine.apply(&tree).unwrap(), Applied::Unchanged);
}

#[test]
fn each_change_to_what_an_earlier_version_made_is_found_and_applied() {
    let machine = TestMachine::new();
    merge(&machine, &["a/ 700", "a/f 600 one", "l -> a"]);
    merge(&machine, &["a/ 755", "a/f 600 one", "l -> a"]);
    merge(&machine, &["a/ 755", "a/f 644 one", "l -> a"]);
    merge(&machine, &["a/ 755", "a/f 644 two", "l -> a"]);
    merge(&machine, &["a/ 755", "a/f 644 two", "l -> a/f"]);
    assert_eq!(
        (machine.mode("/top/a"), machine.mode("/top/l"), machine.read("/top/l").as_str()),
        (0o755, 0o644, "two")
    );
}

#[test]
fn what_was_there_before_keeps_its_mode_and_gives_no_new_access() {
    let machine = TestMachine::new();
    machine.write("/top/tmp/key", "theirs");
    for (path, mode) in [("/top", 0o1777), ("/top/tmp", 0o1777), ("/top/tmp/key", 0o600)] {
        machine.chmod(path, mode);
    }
    merge(&machine, &["tmp/ 755", "tmp/key 755 ours", "tmp/new/ 750"]);
    let with_mode = Tree { attributes: disk::with_mode(0o700), ..tree(&machine, &[]) };
    machine.apply(&with_mode).unwrap();
    let modes = ["/top", "/top/tmp", "/top/tmp/key", "/top/tmp/new"].map(|path| machine.mode(path));
    assert_eq!(modes, [0o1777, 0o1777, 0o700, 0o750]);
}

#[test]
fn the_runner_s_mode_applies_to_an_ordinary_destination() {
    let machine = TestMachine::new();
    machine.write("/top/theirs", "");
    machine.apply(&Tree { attributes: disk::with_mode(0o710), ..tree(&machine, &[]) }).unwrap();
    assert_eq!(machine.mode("/top"), 0o710);
}

#[test]
fn our_link_becomes_a_folder_and_a_link_again_without_touching_its_target() {
    let machine = TestMachine::new();
    let linked = ["stable/ 755", "stable/sub/ 755", "stable/sub/f 600 stable", "testing -> stable"];
    merge(&machine, &linked);
    merge(&machine, &["testing/ 755", "testing/sub/ 700", "testing/sub/f 644 testing"]);
    assert_eq!(
        [machine.read("/top/stable/sub/f"), machine.read("/top/testing/sub/f")],
        ["stable", "testing"]
    );
    let modes = ["/top/stable/sub", "/top/testing/sub", "/top/testing/sub/f"]
        .map(|path| machine.mode(path));
    assert_eq!(modes, [0o755, 0o700, 0o644]);

    machine.write("/top/testing/mine", "someone's work");
    merge(&machine, &linked);
    assert_eq!(machine.read("/top/testing/sub/f"), "stable");
    let aside = disk::entries(machine.path("/top"))
        .find(|path| path.to_string_lossy().contains(".replaced-"));
    assert_eq!(fs::read_to_string(aside.unwrap().join("mine")).unwrap(), "someone's work");
}

#[test]
fn any_entry_of_ours_can_become_any_other_type() {
    let types: [&[&str]; 3] = [&["x/ 755", "x/f 644 inside"], &["x 644 file"], &["x -> /"]];
    for (from, to) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 1)] {
        let machine = TestMachine::new();
        merge(&machine, types[from]);
        merge(&machine, types[to]);
    }
}

#[test]
fn the_administrator_s_link_to_a_folder_is_followed_and_their_folder_is_never_moved() {
    let machine = TestMachine::new();
    machine.write("/disk/theirs", "");
    machine.write("/top/folder/theirs", "");
    symlink("../disk", machine.path("/top/data")).unwrap();
    merge(&machine, &["data/ 700", "data/f 644 ours"]);
    assert_eq!(machine.read("/disk/f"), "ours");
    machine.apply(&tree(&machine, &["folder -> data"])).unwrap_err();
    assert!(machine.path("/top/folder/theirs").exists());
}
