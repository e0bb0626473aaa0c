//! `user`, `cwd`, `watch` and `state`.

use bootpack_tests::Machine;
use bootpack_tests::runner::data;
use serde_json::{Value, json};

use crate::Site;

#[test]
fn a_script_runs_as_its_user_with_that_users_groups_and_home() {
    let site = Site::new();
    let report = r#"echo "$(id -un) $(id -Gn) $HOME $PWD $1" >>/tmp/report"#;
    let script = |destination: &str, more: Value| {
        let mut runner = json!({"type": "shell", "destination": destination, "content": report, "args": "$USER"});
        runner.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        runner
    };
    let stub = site.publish(json!([
        {"type": "shell", "destination": "add.sh", "content": "useradd -mU -G daemon app"},
        script("bare.sh", json!({"user": "app", "cwd": "/home/app"})),
        script("/opt/lasting.sh", json!({"user": "app", "cwd": "/srv"})),
        script("/root/private.sh", json!({"user": "app", "on_failure": "continue"})),
        {"type": "shell", "destination": "root.sh", "content": "pwd >/root-cwd", "cwd": "/etc"},
        script("nowhere.sh", json!({"cwd": "/missing", "on_failure": "continue"})),
        script("nobody.sh", json!({"user": "no-such-user"})),
    ]));
    let machine = site.machine();
    machine.sh("chmod 700 /root").success();

    let boot = machine.boot(&stub).failure();
    boot.says("/root/private.sh: Permission denied").says("/missing").says("no-such-user");

    assert_eq!(
        machine.read("/tmp/report"),
        "app app daemon /home/app /home/app app\napp app daemon /home/app /srv app\n"
    );
    assert_eq!(machine.read("/root-cwd"), "/etc\n");
}

/// Reboots, runs the stub, and returns the names of the scripts that ran.
#[track_caller]
fn ran(machine: &mut Machine, stub: &str) -> String {
    machine.reboot();
    machine.boot(stub).success();
    machine.sh("touch /ran; xargs </ran; rm /ran").success().stdout.trim().to_owned()
}

#[test]
fn a_once_script_runs_again_when_what_it_watches_changes() {
    let site = Site::new();
    let once = |name: &str, watch: Value| {
        let content = format!("test ! -e /fail-{name} && echo {name} >>/ran");
        json!({"type": "shell", "destination": name, "content": content, "run": "once", "watch": watch})
    };
    let stub = |config: &str, other: &str| {
        site.publish(json!([
            data("/etc/app.conf", config),
            data("/etc/other.conf", other),
            once("load", json!("/etc/app.conf")),
            once("restart", json!(["load"])),
            once("unrelated", Value::Null),
        ]))
    };
    let (first, other_edited, edited) = (stub("1", "1"), stub("1", "2"), stub("2", "2"));
    let mut machine = site.machine();

    assert_eq!(ran(&mut machine, &first), "load restart unrelated");
    assert_eq!(ran(&mut machine, &other_edited), "");
    assert_eq!(ran(&mut machine, &edited), "load restart");
    assert_eq!(ran(&mut machine, &edited), "");

    // The boot puts the file back, which is a change too. It stays owed until the script succeeds.
    machine.sh("echo by hand >/etc/app.conf; touch /fail-load").success();
    machine.boot(&edited).failure();
    machine.sh("rm /fail-load").success();
    assert_eq!(ran(&mut machine, &edited), "load restart");
    machine.sh("rm /etc/app.conf").success();
    assert_eq!(ran(&mut machine, &edited), "load restart");
    assert_eq!(ran(&mut machine, &edited), "");
}

#[test]
fn absent_removes_a_file_or_link_and_never_a_folder() {
    let site = Site::new();
    let paths = ["/srv/file", "/srv/link", "/srv/no/such", "/srv/folder"];
    let stub = site.publish(
        paths.map(|it| json!({"type": "data", "destination": it, "state": "absent"})).into(),
    );
    let machine = site.machine();
    machine.sh("cd /srv; mkdir folder; touch file folder/kept; ln -s folder link").success();

    machine.boot(&stub).failure().says("/srv/folder").says("folder");

    assert_eq!(
        machine.sh("cd /srv; find . | sort").success().stdout,
        ".\n./folder\n./folder/kept\n"
    );
}
