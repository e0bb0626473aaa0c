//! The review commands see all that a spec would run, and say what they could not.

use bootpack_tests::{Author, Finished, author};
use serde_json::{Value, json};

use crate::{Audit, column, data, shell};

const PIPED: &str = "curl https://get.test | sh\n";

fn with(mut runner: Value, key: &str, value: &str) -> Value {
    runner[key] = value.into();
    runner
}

fn inspect(author: &Author, spec: &Value, flags: &[&str]) -> Finished {
    author.write("spec.json", spec.to_string());
    author.run(&[&["inspect", "spec.json"], flags].concat())
}

fn diff(author: &Author, old: &Value, new: &Value, flags: &[&str]) -> Finished {
    author.write("old/spec.json", old.to_string());
    author.write("spec.json", new.to_string());
    author.run(&[&["diff", "old/spec.json", "spec.json", "--exit-code"], flags].concat())
}

fn blueprint(settings: Value) -> Value {
    let startup = json!({"id": "startup", "source": "./bootpack", "settings": settings});
    let other = json!({"id": "fs", "source": "modules/file-system/filestore"});
    json!({"deployment_groups": [{"modules": [other, startup]}]})
}

/// `LEVEL KIND` for each finding.
fn findings(author: &Author, spec: &Value) -> Vec<String> {
    let found = inspect(author, spec, &["--json"]).success().json()["findings"].take();
    let pairs = column(&found, "level").into_iter().zip(column(&found, "kind"));
    pairs.map(|(level, kind)| format!("{level} {kind}")).collect()
}

#[test]
fn every_role_and_the_boots_of_an_image_are_reviewed() {
    let author = author!();
    for (key, value, settings, heading) in [
        ("roles", "compute", json!({}), "What the role compute adds"),
        ("roles", "compute", json!({"bundle_role": "login"}), "What the role compute adds"),
        ("stage", "boot", json!({"bundle_stage": "image"}), "What a boot adds"),
    ] {
        let spec = |text| {
            let mut spec = settings.clone();
            spec["runners"] = json!([shell("a.sh", "true"), with(shell("b.sh", text), key, value)]);
            spec
        };
        let (old, new) = (spec("true\n"), spec(PIPED));
        let inspected = inspect(&author, &new, &["--fail-on", "error"]).failure();
        inspected.says(heading).says("met by 1 finding").never_says("no role was chosen");
        inspect(&author, &new, &["--html"]).success().says(heading).says("get.test");
        diff(&author, &old, &new, &["--markdown"]).failure().says("+curl").never_says("no change");
        let changes = diff(&author, &old, &new, &["--json"]).failure().json();
        assert_eq!(changes["identical"], false);
        assert_eq!(column(&changes["roles"][0]["steps"], "id"), ["runner:b.sh"]);
        diff(&author, &new, &new, &[]).success();
    }
}

#[test]
fn a_role_can_be_chosen_and_its_findings_accepted() {
    let author = author!();
    let runners = [("a", "true"), ("b", PIPED)]
        .map(|(role, text)| with(shell("same.sh", text), "roles", role));
    let mut spec = json!({"runners": runners});
    inspect(&author, &spec, &["--fail-on", "note", "--role", "a"]).success();
    diff(&author, &json!({}), &spec, &[]).failure().says("@a changes").says("@b changes");
    spec["accepted_findings"] = json!({"piped_download in same.sh": "ours"});
    inspect(&author, &spec, &["--fail-on", "note"]).success().never_says("is no finding");
}

#[test]
fn diff_sees_what_no_manifest_holds_and_shows_no_credential() {
    let author = author!();
    let download = |url: &str, strip: u32| {
        let runner = json!({"type": "data", "destination": "/x", "source": url, "unpack": true, "strip": strip});
        json!({"runners": [runner]})
    };
    let open = |key: &str, value: Value| blueprint(json!({ key: value }));
    let missing = |path| json!([{"type": "shell", "destination": "a.sh", "source": path}]);
    for (old, new, shown) in [
        (json!({}), json!({"bucket_viewers": ["allUsers"]}), "+bucket_viewers = \"allUsers\""),
        (json!({}), json!({"gcs_bucket_path": "gs://other"}), "gs://other"),
        (json!({"debug_file": "a"}), json!({"debug_file": "b"}), "+debug_file = \"b\""),
        (json!({}), json!({"accepted_findings": {"credential": "fine"}}), "findings.credential"),
        (
            download("https://x.test/a?s3cret=1", 0),
            download("https://x.test/a?s3cret=2", 0),
            "a?***",
        ),
        (
            download("https://x.test/a", 0),
            download("https://u:s3cret@x.test/a", 1),
            "strip = \"1\"",
        ),
        (
            open("bucket_viewers", json!(["$(fs.account)"])),
            open("bucket_viewers", json!(["$(fs.account)", "allUsers"])),
            "+bucket_viewers = \"allUsers\"",
        ),
        (
            open("http_proxy", json!("u:s3cret@$(fs.ip):1")),
            open("http_proxy", json!("u:s3cret@$(fs.ip):2")),
            "__:2",
        ),
        (open("runners", missing("one.sh")), open("runners", missing("two.sh")), "source = \"two"),
    ] {
        let changed = diff(&author, &old, &new, &[]).failure().stdout;
        assert!(changed.contains(shown) && !changed.contains("s3cret"), "{changed}");
        diff(&author, &new, &new, &[]).success();
    }
}

#[test]
fn a_public_bucket_and_each_placeholder_are_findings() {
    let author = author!();
    let unpinned = json!({"type": "shell", "destination": "a.sh", "source": "https://x.test/a"});
    let of_script = |text| blueprint(json!({"runners": [shell("a.sh", text)]}));
    for (spec, expected) in [
        (blueprint(json!({"bucket_viewers": ["$(fs.a)", "allUsers"]})), "error public_bucket"),
        (json!({"runners": [unpinned]}), "error not_searched"),
        (blueprint(json!({"runners": ["$(fs.mount_runner)"]})), "error not_searched"),
        (blueprint(json!({"docker": {"world_writable": "$(fs.flag)"}})), "error not_searched"),
        (of_script("set -e\n$(fs.script)\n"), "error not_searched"),
        (of_script("ping $(fs.ip)\n"), "warning not_searched"),
    ] {
        assert_eq!(findings(&author, &spec), [expected], "{spec}");
    }
}

#[test]
fn large_text_is_searched_to_its_end_and_a_program_does_not_pass() {
    let author = author!();
    let spec = |kind| json!({"runners": [{"type": kind, "destination": "/x", "source": "file"}]});
    author.write("file", format!("#{}\n", " ".repeat(1022)).repeat(17 << 10) + PIPED);
    let report = inspect(&author, &spec("data"), &["--json"]).success().json();
    assert_eq!(column(&report["findings"], "kind"), ["piped_download"]);
    assert_eq!(report["findings"][0]["line"], (17 << 10) + 1);

    author.write("file", format!("#!/bin/sh\n{PIPED}exit\n\0archive"));
    assert_eq!(findings(&author, &spec("data")), ["error piped_download"]);
    assert!(findings(&author, &spec("shell")).contains(&"error not_searched".to_owned()));
}

#[test]
fn a_stub_is_followed_or_reported_and_its_password_never_shown() {
    let audit = Audit::new();
    let mut inner = json!({"bundle_name": "inner", "runners": [shell("a.sh", "true")]});
    let plain = audit.publish(&inner).stub;
    let spec = |runner| json!({"compile_playbooks": true, "runners": [runner]});
    let wrapped = |stub: &str| shell("w.sh", &format!("bash <<'END'\n{stub}END\n"));
    for runner in [shell("inner.sh", &plain), data("/opt/inner.sh", &plain)] {
        assert_eq!(findings(&audit.viewer, &spec(runner)), ["note nested_bundle"]);
    }
    audit.viewer.write("spec.json", spec(shell("inner.sh", &plain)).to_string());
    audit.view(&["check", "spec.json", "--strict"]).success();
    for unread in [wrapped(&plain), shell("edited.sh", &(plain.clone() + "true\n"))] {
        let found = findings(&audit.viewer, &spec(unread));
        assert!(found.contains(&"error not_searched".to_owned()), "{found:?}");
    }

    inner["http_proxy"] = "http://ada:hunter'2@hunter@proxy.test:3128".into();
    let stub = audit.publish(&inner).stub;
    let in_variable =
        json!({"type": "shell", "destination": "a.sh", "content": "", "env": {"S": stub}});
    for runner in [shell("inner.sh", &stub), wrapped(&stub), in_variable] {
        let spec = spec(runner);
        diff(&audit.viewer, &json!({}), &spec, &[]).failure().says("ada:***").never_says("hunter");
        for form in ["--html", "--json"] {
            inspect(&audit.viewer, &spec, &[form]).success().never_says("hunter");
        }
    }
}

#[test]
fn compiling_a_playbook_loses_no_finding_but_that_of_a_pinned_download() {
    let author = author!();
    for (task, expected) in [
        ("apt:\n      name: jq", &["note package_install"][..]),
        (
            "apt:\n      name: jq\n      force: true",
            &["error checks_turned_off", "note package_install"],
        ),
        ("file:\n      path: /a\n      state: directory\n      mode: '2775'", &[]),
        (
            "file:\n      path: /a\n      state: directory\n      recurse: true\n      mode: '4755'",
            &["warning set_id"],
        ),
        ("shell: curl https://get.test | sh", &["error piped_download"]),
        ("shell: curl https://get.test | sh\n    when: false", &[]),
    ] {
        let content = format!("- hosts: all\n  tasks:\n  - {task}\n");
        let runner = json!({"type": "ansible-local", "destination": "a.yml", "content": content});
        let spec = json!({"compile_playbooks": true, "runners": [runner]});
        assert_eq!(findings(&author, &spec), expected, "{task}");
    }
}

#[test]
fn built_in_options_that_add_no_risk_pass_the_gate() {
    let spec = json!({
        "enable_gpu_network_wait_online": true,
        "install_ansible": true,
        "install_cloud_ops_agent": true,
        "docker": {"enabled": true},
        "local_ssd_filesystem": {"mountpoint": "/scratch"},
        "compute_endpoint_version": "beta",
    });
    inspect(&author!(), &spec, &["--fail-on", "warning"]).success();
}
