//! `check` finds what publishing or a VM would refuse, and passes what would work.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::{ffi::OsStr, fs};

use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Author, Finished, Machine, author};
use serde_json::{Value, json};

/// Each problem as "SEVERITY CODE".
fn findings(author: &Author, spec: &Value) -> Vec<String> {
    author.write("a.json", spec.to_string());
    let report = author.run(&["check", "a.json", "--json"]).json();
    let problems = report["problems"].as_array().unwrap().iter();
    problems.map(|it| format!("{} {}", it["severity"], it["code"]).replace('"', "")).collect()
}

/// A real boot decides whether `check` was right.
#[test]
fn check_fails_a_runner_exactly_when_a_vm_does() {
    let (author, machine) = (author!(), Machine::offline());
    let script = |text| shell("a.sh", text);
    for (runner, expected) in [
        (script("if true; then\necho a\n"), "error script-syntax"),
        (script("#!/usr/bin/env bash\ntrue || exit 1\nexec >&2\nfi\n"), "error script-syntax"),
        (script("echo unpack\nexit 0\n__ARCHIVE__ )(\n"), "warning script-syntax"),
        (script("cat <<END\n  END\n"), "warning script-syntax"),
        (script("shopt -s extglob\ncase a in @(a|b)) ;; esac\n"), ""),
        (script("#!/usr/bin/python3\nprint((1))\n"), ""),
        (script("#!/usr/bin/env bash -e\ntrue\n"), "error bad-shebang"),
        (script("#!/bin/bash -euo pipefail\ntrue\n"), "error bad-shebang"),
        (script("#!/usr/bin/env -S bash -e\ntrue\n"), ""),
        (script("PK\x03\x04\0\n"), "error script-encoding"),
        (data("/proc/sys/vm/swappiness", "not a number"), "error bad-destination"),
        (data("/var/cache", "x"), "error bad-destination"),
    ] {
        let spec = json!({"runners": [runner]});
        assert_eq!(findings(&author, &spec).concat(), expected, "{spec}");
        let booted = machine.boot(&author.publish_to_folder(&spec.to_string()));
        if expected.starts_with("error") {
            booted.failure()
        } else {
            booted.success()
        };
    }
}

#[test]
fn check_runs_nothing_and_does_without_bash() {
    let author = author!();
    author.write("rc.sh", "touch ran");
    author.write(
        "a.json",
        json!({"runners": [shell("a", "touch ran\n: $(touch ran)\nfi")]}).to_string(),
    );
    let check = || author.command(&["check", "a.json"]);
    Finished::of(check().env("BASH_ENV", "rc.sh")).failure().says("on line 3");
    assert!(!author.path("ran").exists());
    Finished::of(check().env("PATH", "/nowhere")).success();
}

#[test]
fn check_fails_what_publish_refuses() {
    let author = author!();
    author.write("pipe/a", "");
    Finished::of(author.program("mkfifo").arg("pipe/p")).success();
    author.write("latin/a", "");
    fs::write(author.path("latin").join(OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    author.write("wheels/jinja2-3.whl", "");
    let carry =
        |source| json!({"runners": [{"type": "data", "destination": "/x", "source": source}]});
    let on_debian_13 = |task: &str| {
        let content = format!("- {{hosts: all, tasks: [{task}]}}");
        let playbook = json!({"type": "ansible-local", "destination": "a.yml", "content": content});
        json!({"base": "debian@13", "runners": [playbook]})
    };
    for (spec, expected) in [
        (on_debian_13("apt_key: file=/a"), "error no-apt-key"),
        (on_debian_13("{apt_key: file=/a, when: ansible_pkg_mgr == 'apt'}"), "error no-apt-key"),
        (carry("pipe"), "error source-unusable"),
        (carry("pipe/p"), "error source-unusable"),
        (carry("/dev/zero"), "error source-unusable"),
        (carry("latin"), "error source-unusable"),
        (json!({"install_ansible": true, "ansible_wheels": "wheels"}), "error source-missing"),
        (json!({"debug_file": "latin"}), "error invalid-value"),
        (json!({"signing_key": "absent.pem"}), "warning source-missing"),
        (json!({"signing_key": "latin/a"}), "warning source-unusable"),
    ] {
        assert_eq!(findings(&author, &spec), [expected], "{spec}");
        author.run(&["publish", "a.json", "--store", "store"]).failure();
    }
}

#[test]
fn a_folder_that_would_be_of_no_use_draws_a_warning() {
    let author = author!();
    author.write("app/v1/tool", "");
    let outside = author.write("outside", "");
    let folder = json!({"type": "data", "destination": "/opt/app", "source": "app"});
    for (target, expected) in [
        ("v1/tool", ""),
        ("../app/v1", ""),
        ("/opt/app/v1/tool", ""),
        ("/bin/sh", ""),
        ("v2", "warning dangling-link"),
        ("link", "warning dangling-link"),
        ("../outside", "warning dangling-link"),
        (outside.to_str().unwrap(), "warning dangling-link"),
    ] {
        symlink(target, author.path("app/link")).unwrap();
        assert_eq!(findings(&author, &json!({"runners": [folder]})).concat(), expected, "{target}");
        fs::remove_file(author.path("app/link")).unwrap();
    }
    let with_mode = |mode| {
        let mut folder = folder.clone();
        folder["mode"] = json!(mode);
        json!([folder])
    };
    for (runners, expected) in [
        (with_mode("0644"), "warning folder-mode"),
        (with_mode("0750"), ""),
        (json!([folder, data("/opt/app/v1", "")]), "warning destination-clash"),
        (json!([data("/opt/app/v1/tool/x", ""), folder]), "warning destination-clash"),
        (json!([folder, data("/opt/app/v1/tool", "")]), ""),
    ] {
        assert_eq!(findings(&author, &json!({"runners": runners})).concat(), expected, "{runners}");
    }
}
