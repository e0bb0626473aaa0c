use bootpack_bundle::Action;
use bootpack_bundle::errors::ErrorCode;
use serde_json::json;

use super::*;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check};

fn script(name: &str, text: &str) -> Script {
    parse(json!({"interpreter": "shell", "file": {"destination": name, "content": {"text": text}}}))
}

fn runner(name: &str, action: Action) -> Step {
    Step::new(format!("runner:{name}"), action)
}

#[test]
fn shebangs_split_as_in_the_kernel_and_may_follow_white_space() {
    let table: [(&str, &[&str]); 10] = [
        ("#!/bin/sh\necho", &["/bin/sh"]),
        ("#! /usr/bin/env\t-S bash -e \n", &["/usr/bin/env", "-S bash -e"]),
        ("#!\necho", &[]),
        ("\n\r\n#!/usr/bin/python3\r\n", &["/usr/bin/python3"]),
        ("  #!/bin/bash -e\n", &["/bin/bash", "-e"]),
        ("\u{feff}#!/usr/bin/perl\n", &["/usr/bin/perl"]),
        ("\n#!/bin/sh\n[[ x ]]", &["/bin/bash"]),
        ("\n#!/usr/bin/env bash -e -u\n", &["/bin/bash", "-e", "-u"]),
        ("\n#!/usr/bin/env python3 -u\n", &["/usr/bin/env", "python3", "-u"]),
        ("# A comment\n#!/usr/bin/python3", &[]),
    ];
    for (text, expected) in table {
        let words = shebang(text.as_bytes()).map(|found| [vec![found.path], found.args].concat());
        assert_eq!(words.unwrap_or_default(), expected, "{text:?}");
    }
}

#[test]
fn a_script_starts_in_the_temporary_folder_only_when_it_may_need_a_file_there() {
    let data =
        |name: &str| Action::File(parse(json!({"destination": name, "content": {"text": ""}})));
    let library = |name: &str| Action::Script(script(name, ""));
    let table = [
        (data("/etc/lasting"), "", false),
        (data("bare"), "", true),
        (library("lib.sh"), "", false),
        (library("lib.sh"), "own.sh mylib.sh lib.sh.bak", false),
        (library("lib.sh"), ". ./lib.sh", true),
        (library("lib.sh"), "${LIB:-lib.sh}", true),
        (library("my lib"), "'my lib'", true),
        (library("/opt/lib.sh"), "lib.sh", false),
    ];
    for (other, comment, is_temporary) in table {
        let own = script("own.sh", &format!("pwd -P >\"$ROOT/folder\" # {comment}"));
        let machine = TestMachine::with(
            "",
            &[runner("other", other), runner("own.sh", Action::Script(own.clone()))],
        );
        assert_eq!(machine.apply(&own).unwrap(), Applied::Changed);
        let temporary = "/var/lib/bootpack/tmp/site+default";
        let expected = if is_temporary { machine.path(temporary) } else { "/".into() };
        assert_eq!(Path::new(machine.read("/folder").trim()), expected, "{comment}");
        assert_eq!(machine.mode(temporary), if is_temporary { 0o755 } else { 0o700 });
    }
}

#[test]
fn what_a_script_leaves_in_the_temporary_folder_is_named() {
    let own = script("own.sh", "touch result # lib.sh");
    let machine = TestMachine::with("", &[runner("lib.sh", Action::Script(script("lib.sh", "")))]);
    machine.apply(&own).unwrap();
    let warnings = machine.workspace.remove();
    assert!(
        matches!(&warnings[..], [only] if only.starts_with("scripts left result in")),
        "{warnings:?}"
    );
    assert_eq!(disk::entries(machine.path("/var/lib/bootpack/tmp")).count(), 0);
}

#[test]
fn arguments_variables_and_secrets_arrive_and_a_status_is_a_failure() {
    let machine = TestMachine::new();
    machine.downloads.borrow_mut().insert("version".to_owned(), b"hush".to_vec());
    let mut script = script("own.sh", r#"printf '[%s]' "$@" "$TOKEN" >"$ROOT/seen"; exit 3"#);
    script.args =
        vec![Arg::Literal("a '$b'".to_owned()), Arg::Expand { expand: "$WORDS".to_owned() }];
    script.env.insert("WORDS".to_owned(), "c d".to_owned());
    script.secrets.insert("TOKEN".to_owned(), "version".to_owned());
    assert!(matches!(machine.check(&script).unwrap(), Check::AlwaysActs(_)));
    let error = machine.apply(&script).unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), ErrorCode::of(&error)),
        ("the script exited with code 3", Some(SCRIPT_FAILED))
    );
    assert_eq!(machine.read("/seen"), "[a '$b'][c][d][hush]");
}

#[test]
fn a_playbook_fails_when_none_of_its_plays_is_for_this_machine() {
    let (skipped, recap) = ("PLAY [a]\nskipping: no hosts matched\n", "PLAY RECAP ***\n");
    let ran = "localhost : ok=1 changed=0\n";
    let table = [
        (format!("{skipped}{recap}"), Some(NO_HOST_MATCHED)),
        (format!("{skipped}{recap}{ran}"), None),
        (format!("{recap}{ran}"), None),
        (recap.to_owned(), None),
    ];
    for (output, expected) in table {
        let machine = TestMachine::new();
        machine.program("ansible-playbook", &format!("echo '{output}'"));
        let playbook = Script { interpreter: Interpreter::Ansible, ..script("p.yml", "") };
        assert_eq!(
            machine.apply(&playbook).err().and_then(|error| ErrorCode::of(&error)),
            expected
        );
    }
}

#[test]
fn ansible_gets_a_utf_8_locale_that_is_installed() {
    for (given, expected) in [("xx_XX.UTF-8", "C.UTF-8"), ("C", "C.UTF-8"), ("C.utf8", "C.utf8")] {
        let machine = TestMachine::new();
        machine.program("ansible-playbook", r#"printf %s "$LC_ALL" >"$ROOT/seen""#);
        let mut playbook = Script { interpreter: Interpreter::Ansible, ..script("p.yml", "") };
        playbook.env.insert("LC_ALL".to_owned(), given.to_owned());
        machine.apply(&playbook).unwrap();
        assert_eq!(machine.read("/seen"), expected);
    }
}
