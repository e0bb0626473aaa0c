//! What people have written between two runs survives a rollback, or is kept and named.

use serde_json::{Value, json};

use crate::site::*;

const WORK: &str = "a year of work";

fn copy(text: &str, is_forced: bool) -> Value {
    json!([{"copy": {"dest": "/srv/a", "content": text, "force": is_forced}}])
}

/// What the copy holds that the output names.
fn kept(site: &Site, output: &str) -> String {
    let (_, rest) = output.split_once("is kept in ").expect(output);
    site.machine.sh(&format!("grep -rh . {}", rest.lines().next().unwrap())).stdout.trim().into()
}

#[test]
fn no_rollback_takes_away_a_line_that_someone_has_added() {
    let set = |value| json!([{"lineinfile": {"path": "/srv/a", "regexp": "^k=", "line": value}}]);
    let nothing = json!([{"debug": {"msg": "none"}}]);
    for (later, prunes, earlier_rollbacks) in
        [(set("k=2"), true, 0), (nothing, true, 0), (set("k=2"), false, 1)]
    {
        let site = Site::new();
        site.machine.write("/srv/a", "first\n");
        site.machine.boot(&publish_tasks(&site, set("k=1"), prunes)).success();
        site.update(&publish_tasks(&site, later, prunes), "").success();
        (0..earlier_rollbacks).for_each(|_| _ = site.vm("rollback").success());
        site.machine.sh("echo theirs >>/srv/a").success();
        site.vm("rollback").success();
        let expected = format!("first k={} theirs\n", 1 + earlier_rollbacks);
        assert_eq!(site.machine.sh("sort /srv/a | xargs").stdout, expected);
    }
}

#[test]
fn an_edit_by_hand_that_an_update_replaced_is_kept_and_named_by_the_rollback() {
    let site = Site::new();
    site.machine.boot(&publish_tasks(&site, copy("1", true), false)).success();
    site.machine.write("/srv/a", WORK);
    site.update(&publish_tasks(&site, copy("2", true), false), "").success();
    let said = site.vm("rollback").success().stdout;
    site.update(&publish_tasks(&site, copy("3", true), false), "").success();
    site.vm("rollback").success().never_says("kept");
    assert_eq!(site.machine.read("/srv/a"), "1");
    assert_eq!(kept(&site, &said), WORK);
}

#[test]
fn a_boot_with_the_old_stub_keeps_what_the_update_had_replaced() {
    let mut site = Site::new();
    let seeding = publish_tasks(&site, copy("seed", false), false);
    site.machine.boot(&seeding).success();
    site.machine.write("/srv/a", WORK);
    site.update(&publish_tasks(&site, copy("later", true), false), "").success();
    site.machine.reboot();
    assert_eq!(kept(&site, &site.machine.boot(&seeding).success().output()), WORK);
}

#[test]
fn a_second_rollback_gives_back_the_work_that_the_first_replaced() {
    let site = Site::new();
    site.machine.boot(&publish_tasks(&site, copy("first", true), false)).success();
    site.update(&publish_tasks(&site, copy("seed", false), false), "").success();
    site.machine.write("/srv/a", WORK);
    for expected in ["first", WORK] {
        site.vm("rollback").success();
        assert_eq!(site.machine.read("/srv/a"), expected);
    }
}

#[test]
fn a_removed_user_s_home_is_kept_and_named_by_the_rollback() {
    let site = Site::new();
    site.machine.boot(&publish_tasks(&site, json!([{"user": {"name": "lab"}}]), false)).success();
    site.machine.write("/home/lab/work", WORK);
    let remove = json!([{"user": {"name": "lab", "state": "absent", "remove": true}}]);
    site.update(&publish_tasks(&site, remove, false), "").success();
    assert!(!site.machine.exists("/home/lab"));
    let said = site.vm("rollback").success().says("removed /home/lab").stdout;
    assert!(kept(&site, &said).contains(WORK));
}

#[test]
fn the_original_comes_back_when_two_bundles_that_replaced_it_both_go_back() {
    let site = Site::new();
    site.machine.write("/srv/a", WORK);
    let version = |name: &str, runner: Value| {
        site.publish_spec(&json!({"bundle_name": name, "runners": [runner]}), &[])
    };
    for name in ["one", "two"] {
        site.machine.boot(&version(name, tracer(name))).success();
        site.update(&version(name, data("/srv/a", name)), "").success();
    }
    site.vm("rollback --bundle one").success();
    site.vm("rollback --bundle two").success();
    assert_eq!(site.machine.read("/srv/a"), WORK);
}

/// Archive N has `bin` and `lib-N`, which both hold N.
fn unpacking(site: &Site, number: u8, creates: &str, prunes: bool) -> String {
    let pack = format!(
        "mkdir -p {number}; cd {number}; echo {number} | tee bin lib-{number}; tar cf ../{number}.tar *"
    );
    assert!(site.author.program("bash").args(["-ec", &pack]).output().unwrap().status.success());
    let archive =
        json!({"type": "data", "destination": "/opt/a.tar", "source": format!("{number}.tar")});
    let task = format!(
        "unarchive: {{src: /opt/a.tar, dest: /srv, remote_src: true, creates: /srv/{creates}}}"
    );
    let runners = [archive, playbook(&[&task])];
    let spec = json!({"compile_playbooks": true, "prune_removed": prunes, "runners": runners});
    site.publish_spec(&spec, &[])
}

#[test]
fn creates_never_leaves_a_mixture_of_two_archives() {
    const FIRST: &str = "bin:1 lib-1:1\n";
    for (guards, prunes, updated) in [
        (["lib-1", "lib-2"], false, "bin:2 lib-1:1 lib-2:2\n"),
        (["lib-1", "lib-2"], true, "bin:2 lib-2:2\n"),
        (["bin", "bin"], true, FIRST),
    ] {
        let site = Site::new();
        let files = || site.machine.sh("cd /srv; grep . * | xargs").stdout;
        site.machine.boot(&unpacking(&site, 1, guards[0], prunes)).success();
        site.update(&unpacking(&site, 2, guards[1], prunes), "").success();
        assert_eq!(files(), updated);
        site.vm("rollback").success();
        assert_eq!(files(), FIRST);
    }
}
