//! Going from one bundle to another and back, and state that is damaged on the way.

use serde_json::{Value, json};

use crate::site::*;

const JOURNAL: &str = "/var/lib/bootpack/journals/default+default.jsonl";
const APPLIED: &str = "/var/lib/bootpack/journals/default+default.applied";

fn version(name: &str) -> [Value; 3] {
    let install = format!("echo {name} >>/var/trace; echo {name} >/srv/installed");
    [
        once(tracer("common")),
        once(data("/srv/config", &format!("{name}\n"))),
        once(shell("install", &install)),
    ]
}

#[test]
fn going_back_to_a_bundle_restores_its_files_and_runs_its_once_steps_again() {
    for is_baked in [false, true] {
        let mut site = Site::new();
        let stage = if is_baked { "image" } else { "boot" };
        let first = site.publish_spec(&json!({"runners": version("a")}), &["--stage", stage]);
        site.machine.boot(&first).success();
        site.cloud.vm().edit(|vm| vm.id += u64::from(is_baked));
        assert_eq!(site.trace(), "common a");
        for (name, trace) in [("a", ""), ("b", "b"), ("a", "a"), ("a", "")] {
            site.machine.reboot();
            site.boot(&version(name)).success();
            let files = site.machine.sh("cat /srv/{config,installed}").stdout;
            assert_eq!((site.trace().as_str(), files), (trace, format!("{name}\n").repeat(2)));
        }
    }
}

#[test]
fn a_version_that_failed_halfway_does_not_leave_the_one_before_it_finished() {
    let site = Site::new();
    let install =
        |name, end| [once(shell("install", &format!("echo {name} >/srv/installed; {end}")))];
    site.boot(&install("a", "true")).success();
    site.boot(&install("b", "false")).failure();
    site.boot(&install("a", "true")).success();
    assert_eq!(site.machine.read("/srv/installed"), "a\n");
}

#[test]
fn an_image_baked_over_another_holds_only_the_later_version() {
    let mut site = Site::new();
    for name in ["a", "b"] {
        let stub = site.publish_spec(&json!({"runners": version(name)}), &["--stage", "image"]);
        site.machine.boot(&stub).success();
        site.machine.reboot();
        site.cloud.vm().edit(|vm| vm.id += 1);
    }
    site.boot(&version("a")).success();
    assert_eq!(site.trace(), "common a b a");
    assert_eq!(site.machine.sh("cat /srv/{config,installed}").stdout, "a\na\n");
}

#[test]
fn a_damaged_journal_or_state_warns_once_and_repeats_only_what_neither_knows() {
    let site = Site::new();
    let stub = site.publish(&[once(tracer("once"))]);
    site.machine.boot(&stub).success();
    site.trace();
    let table = [
        (format!(": >{JOURNAL}"), ""),
        (format!("truncate -s -20 {JOURNAL}"), ""),
        (format!(": >{APPLIED}"), ""),
        (format!("truncate -s -20 {APPLIED}"), ""),
        (format!(": >{JOURNAL} >{APPLIED}"), "once"),
    ];
    for (damage, trace) in table {
        site.machine.sh(&damage).success();
        site.machine.boot(&stub).success().says("warning").says("damaged");
        site.machine.boot(&stub).success().never_says("warning");
        assert_eq!(site.trace(), trace, "{damage}");
    }
}

#[test]
fn damaged_claims_are_passed_over_and_the_options_still_apply() {
    let site = Site::new();
    let stub = site.publish_spec(&json!({"http_proxy": "http://127.0.0.1:9"}), &[]);
    site.machine.sh("printf '# caf\\351\\n' >/etc/pip.conf").success();
    site.machine.boot(&stub).success();
    site.machine.sh("echo damage >/var/lib/bootpack/claims/claims.jsonl").success();
    site.machine.boot(&stub).success();
    site.boot(&[]).success().says("http_proxy.sh stays");
    assert_eq!(site.machine.read_bytes("/etc/pip.conf"), b"# caf\xe9\n[global]\n");
}

#[test]
fn the_command_is_on_every_user_s_path_and_a_newer_one_is_kept() {
    let site = Site::new();
    let stub = site.publish(&[]);
    site.machine.boot(&stub).success();
    for path in ["/usr/local/bin:/usr/bin:/bin", "/sbin:/bin:/usr/sbin:/usr/bin"] {
        site.machine
            .sh(&format!("setpriv --reuid 4000 env PATH={path} bootpack-vm status"))
            .success();
    }
    let command = "/usr/local/sbin/bootpack-vm";
    for (digit, is_kept) in [(9, true), (0, false)] {
        let relabel = format!(
            r"LC_ALL=C sed -i -E 's/(has the version )[0-9]\.[0-9]/\1{digit}.0/' {command}"
        );
        site.machine.sh(&format!("{relabel} && cp {command} /srv/other")).success();
        site.machine.boot(&stub).success();
        assert_eq!(site.machine.sh(&format!("cmp {command} /srv/other")).code == Some(0), is_kept);
        site.machine.sh(&format!("cmp {command} /usr/bin/bootpack-vm")).exits(i32::from(is_kept));
    }
}
