use serde_json::{Value, json};

use super::*;
use crate::RunName;
use crate::owed::Owed;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check, undo::Undone};

fn machine() -> TestMachine {
    let mut machine = TestMachine::new();
    machine.id = "option";
    machine
}

fn config(machine: &TestMachine, scope: Value, text: &str) -> Config {
    let file = json!({"destination": machine.path("/etc/x"), "content": {"text": text}});
    parse(json!({"scope": scope, "file": file, "restarts": ["x.service"]}))
}

#[test]
fn each_scope_is_applied_found_in_place_and_undone_to_the_byte() {
    let block = b"# BEGIN bootpack\nk=new\n# END bootpack\n";
    let latin_1 = &b"# caf\xe9\n[main]\n"[..];
    let table = [
        (json!("file"), None, b"k=new\n".to_vec()),
        (json!("file"), Some(latin_1), b"k=new\n".to_vec()),
        (json!("block"), None, block.to_vec()),
        (json!("block"), Some(latin_1), [latin_1, block].concat()),
        (json!({"section": "main"}), None, [&b"[main]\n"[..], block].concat()),
        (
            json!({"section": "main"}),
            Some(b"[main]\nk=\xe9\n"),
            [&b"[main]\n#bootpack# k=\xe9\n"[..], block].concat(),
        ),
    ];
    for (scope, before, after) in table {
        let machine = machine();
        before.into_iter().for_each(|bytes| machine.write("/etc/x", bytes));
        let config = config(&machine, scope, "k=new\n");
        assert!(matches!(machine.check(&config).unwrap(), Check::Differs(_)));
        assert!(!machine.path("/var").exists(), "check wrote something");
        assert_eq!(machine.apply(&config).unwrap(), Applied::Changed);
        assert_eq!(disk::read_if_present(&machine.path("/etc/x")).unwrap(), Some(after));
        assert_eq!(machine.restarts(), ["x.service"]);
        assert_eq!(machine.check(&config).unwrap(), Check::InPlace);
        assert!(matches!(machine.undo_all()[..], [Undone::Reverted(_), ..]));
        assert_eq!(disk::read_if_present(&machine.path("/etc/x")).unwrap().as_deref(), before);
        assert_eq!(machine.undo_all(), []);
    }
}

#[test]
fn a_file_is_undone_by_its_last_holder_and_not_after_someone_s_edit() {
    let mut machine = machine();
    let config = config(&machine, json!("file"), "ours");
    let first = machine.rules.run.clone();
    let second = RunName::inherited("other".to_owned());
    machine.apply(&config).unwrap();
    machine.rules.run = second.clone();
    assert_eq!(machine.apply(&config).unwrap(), Applied::Unchanged);
    machine.rules.run = first;
    assert_eq!((machine.undo_all(), machine.read("/etc/x")), (vec![], "ours".to_owned()));
    machine.write("/etc/x", "edited");
    machine.rules.run = second;
    assert!(matches!(machine.undo_all()[..], [Undone::Kept(_)]));
    assert_eq!(machine.read("/etc/x"), "edited");
}

#[test]
fn a_file_that_its_checker_refuses_is_not_written() {
    let machine = machine();
    machine.write("/etc/x", "old");
    let checker = json!({"interpreter": "shell", "file": {"destination": "c", "content": {"text": "! grep -q bad \"$1\""}}});
    let with_checker = |text| Config {
        check: Some(parse(checker.clone())),
        ..config(&machine, json!("file"), text)
    };
    machine.apply(&with_checker("bad")).unwrap_err();
    assert_eq!(machine.read("/etc/x"), "old");
    machine.apply(&with_checker("good")).unwrap();
    assert_eq!(machine.read("/etc/x"), "good");
}

#[test]
fn a_line_of_the_claims_that_a_crash_has_cut_loses_no_original() {
    let machine = machine();
    machine.write("/etc/x", "original");
    machine.apply(&config(&machine, json!("file"), "ours")).unwrap();
    let claims = format!("{}/claims.jsonl", crate::claims::FOLDER);
    machine.write(&claims, machine.read(&claims) + r#"{"claim":[{"pa"#);
    machine.apply(&config(&machine, json!("file"), "newer")).unwrap();
    machine.undo_all();
    assert_eq!(machine.read("/etc/x"), "original");
}
