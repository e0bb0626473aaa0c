//! What runners do, seen from the booted machine.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use bootpack_tests::cloud::{Cloud, Service};
use bootpack_tests::{Machine, author, tools};
use serde_json::json;

use crate::{Site, shell};

#[test]
fn the_tour_example_runs_all_three_kinds_from_a_new_bucket() {
    let Some(ansible) = tools::find("ansible-playbook") else { return };
    let cloud = Cloud::start();
    let spec = tools::checkout().join("examples/tour/spec.yaml");
    let stub =
        author!(cloud.author_env()).run(&["publish", spec.to_str().unwrap()]).success().stdout;
    let machine = Machine::start(cloud.vm_env());
    machine.sh(&format!("ln -sf {ansible:?} /usr/local/bin/")).success();

    machine.boot(&stub).success().says("Made /projects/wind tunnel").says("PLAY RECAP");

    assert!(machine.read("/opt/apps/modulefiles/solver/2.1").starts_with("#%Module\n"));
    assert_eq!(machine.mode("/projects/wind tunnel"), 0o2775);
    assert!(machine.read("/etc/security/limits.d/90-mpi.conf").ends_with("nofile 65536\n"));
    assert_eq!(machine.read("/run/startup_script_msg"), "");
    machine.sh("bootpack-vm status").success();
}

#[test]
fn a_failing_runner_stops_the_run_and_is_named_last() {
    let site = Site::new();
    let runners =
        [shell("a.sh", "touch /a"), shell("b.sh", "echo oops; exit 42"), shell("c.sh", "touch /c")];
    site.machine.write("/run/stub", site.publish(&json!({"runners": runners})));

    let boot =
        site.machine.sh("bash /run/stub 2>&1").failure().never_says("startup-script exit status");

    let last_lines: Vec<_> = boot.stdout.lines().rev().take(3).collect();
    assert!(last_lines.iter().any(|line| line.contains("b.sh") && line.contains("42")), "{boot}");
    assert!(site.machine.exists("/a") && !site.machine.exists("/c"));
    assert!(site.machine.read("/run/startup_script_msg").contains("fail"));
}

#[test]
fn runners_behave_as_toolkit_users_expect() {
    let site = Site::new();
    let words = r#"#!/bin/sh
for word; do echo "[$word]"; done >>/words"#;
    let stub = site.publish(&json!({"runners": [
        {"type": "data", "destination": "bare.txt", "content": "shared"},
        shell("no-shebang.sh", "[[ $(<bare.txt) == shared ]] && touch here && pwd >/workdir && cp /run/startup_script_msg /notice"),
        shell("mount.sh", "mkdir /late && mount -t tmpfs tmpfs /late"),
        {"type": "data", "destination": "/late/on/the/mount", "content": ""},
        {"type": "data", "destination": "rel/ative", "content": 7},
        {"type": "shell", "destination": "/a/x", "content": words, "args": r#""ip" "/my share" '$HOME' ; ~ $HOME $(echo 1 2) /late/o*"#},
        {"type": "shell", "destination": "/b/x", "content": words, "args": ["$HOME", ""]},
    ]}));

    site.machine.boot(&stub).success();

    let expected =
        ["ip", "/my share", "$HOME", ";", "~", "/root", "1", "2", "/late/on", "$HOME", ""];
    assert_eq!(site.machine.read("/words"), expected.map(|word| format!("[{word}]\n")).concat());
    assert!(!site.machine.exists(site.machine.read("/workdir").trim()));
    assert_eq!(site.machine.read("/late/on/the/mount"), "");
    assert_eq!(site.machine.read("/rel/ative"), "7");
    assert_eq!((site.machine.mode("/a/x"), site.machine.mode("/rel/ative")), (0o744, 0o644));
    assert_ne!(site.machine.read("/notice"), "");
}

#[test]
fn folders_keep_modes_and_links_and_files_take_their_owner() {
    let site = Site::new();
    let tool = site.author.write("tree/bin/tool", b"\x7fELF\0\xff");
    std::fs::set_permissions(tool, PermissionsExt::from_mode(0o750)).unwrap();
    symlink("bin/tool", site.author.path("tree/link")).unwrap();
    std::fs::create_dir(site.author.path("tree/empty")).unwrap();
    site.machine.sh("echo old >/kept && chown 7:8 /kept && chmod 604 /kept").success();
    let stub = site.publish(&json!({"runners": [
        {"type": "data", "destination": "/opt/tree", "source": "tree", "owner": "daemon"},
        {"type": "data", "destination": "/kept", "content": "new"},
        {"type": "data", "destination": "/set", "content": "x", "mode": "4710", "owner": "bin", "group": 12},
    ]}));

    site.machine.boot(&stub).success();

    let attributes = |path| {
        let metadata = site.machine.metadata(path);
        (metadata.mode() & 0o7777, metadata.uid(), metadata.gid())
    };
    assert_eq!(site.machine.read_bytes("/opt/tree/link"), b"\x7fELF\0\xff");
    assert!(site.machine.metadata("/opt/tree/link").is_symlink());
    assert!(site.machine.metadata("/opt/tree/empty").is_dir());
    assert_eq!(attributes("/opt/tree/bin/tool"), (0o750, 1, 0));
    assert_eq!((attributes("/kept"), &*site.machine.read("/kept")), ((0o604, 7, 8), "new"));
    assert_eq!(attributes("/set"), (0o4710, 2, 12));
}

#[test]
fn awkward_text_stays_text_everywhere() {
    let text = "a 'b' \"c\" $(touch pwned) `touch pwned` $HOME \\x41 %41 é☃ {{ 1 }} #&?+";
    let two_lines = format!("{text}\nline");
    let site = Site::new();
    site.author.write(&format!("{two_lines}.bin"), b"\0");
    let spec = json!({
        "deployment_name": text,
        "bundle_name": text,
        "runners": [
            {"type": "data", "destination": format!("/{two_lines}/data"), "source": format!("{two_lines}.bin")},
            {"type": "shell", "destination": two_lines, "argv": [two_lines], "env": {"TEXT": two_lines},
             "content": r#"printf '%s|%s|%s' "${0##*/}" "$1" "$TEXT" >/seen; ! [[ -e pwned ]]"#},
        ],
    });

    for store in [format!("gs://site/{text}"), two_lines.clone()] {
        let stub = site.author.publish(&spec.to_string(), &["--store", &store]);
        let machine = Machine::start(site.cloud.vm_env());
        machine.boot(&stub).success();
        assert_eq!(machine.read("/seen"), [&*two_lines; 3].join("|"));
        assert_eq!(machine.read(&format!("/{two_lines}/data")), "\0");
        assert!(!machine.exists("/pwned") && !stub.contains("$(touch"));
    }
}

#[test]
fn one_stub_can_be_another_s_runner() {
    let site = Site::new();
    let depth = |name| shell("depth.sh", &format!("echo {name} $recursive_proc >>/depths"));
    let inner = site.publish(&json!({"bundle_name": "inner", "runners": [depth("inner")]}));
    let notice = shell("notice.sh", "[[ -s /run/startup_script_msg ]]");
    let outer =
        site.publish(&json!({"runners": [shell("inner.sh", &inner), notice, depth("outer")]}));

    site.machine.boot(&outer).success();

    assert_eq!(site.machine.read("/depths"), "inner 2\nouter 1\n");
}

#[test]
fn a_thousand_runners_need_a_short_stub_and_three_requests() {
    let site = Site::new();
    let runners: Vec<_> = (0..1000)
        .map(|n| shell(&format!("{n}.sh"), &format!("#!/bin/sh\necho {n} >>/order")))
        .collect();
    let stub = site.publish(&json!({"runners": runners}));
    assert!(stub.len() < 16 << 10);
    site.cloud.clear_requests();

    site.machine.boot(&stub).success();

    assert_eq!(
        site.machine.read("/order"),
        (0..1000).map(|n| format!("{n}\n")).collect::<String>()
    );
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 3);
}

#[test]
fn roles_and_stages_choose_the_runners() {
    let author = author!();
    let runner = |name: &str, key: &str, value| {
        let mut runner = shell(name, "true");
        runner[key] = json!(value);
        runner
    };
    let secret =
        json!({"type": "data", "destination": "/key", "secret": "projects/p/secrets/s/versions/1"});
    let runners = [
        shell("all", "true"),
        runner("head", "roles", "controller,login"),
        runner("live", "stage", "boot"),
        secret,
    ];
    author.write("spec.json", json!({"runners": runners}).to_string());
    let planned = |args: &[&str]| {
        let plan = author.run(&[&["plan", "spec.json", "--json"], args].concat()).success().json();
        let ids = plan["steps"].as_array().unwrap().iter().map(|step| step["id"].as_str().unwrap());
        ids.map(|id| id.strip_prefix("runner:").unwrap()).collect::<Vec<_>>().join(" ")
    };

    assert_eq!(planned(&[]), "all live /key");
    assert_eq!(planned(&["--role", "login"]), "all head live /key");
    assert_eq!(planned(&["--role", "controller", "--stage", "image"]), "all head");
}

#[test]
fn a_plan_shows_final_argv_and_what_expands() {
    let author = author!();
    author.write("spec.json", json!({"install_ansible": false, "runners": [
        {"type": "ansible-local", "destination": "/p.yml", "content": "- hosts: all", "args": "-e 'a b' $HOME"},
    ]}).to_string());

    let command = "ansible-playbook --connection=local --inventory=localhost, --limit localhost /p.yml -e 'a b' $";
    author.run(&["plan", "spec.json"]).success().says(command).says("expands on the VM");
}
