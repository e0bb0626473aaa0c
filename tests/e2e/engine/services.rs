//! When updates, repairs and rollbacks reload or restart a service, and what they say if they do not.

use serde_json::{Value, json};

use crate::site::*;

const UNIT: &str = "/etc/systemd/system/lab.service";
/// Stands in for a running systemd whose units are all active. It traces what changes one.
const SYSTEMCTL: &str = r#"#!/bin/bash
case $1 in
show) printf 'LoadState=loaded\nActiveState=active\n' ;;
daemon-reload) echo $1 >>/var/trace; touch /run/systemd/generator ;;
*) echo $1 >>/var/trace ;;
esac
"#;

fn site() -> Site {
    let site = Site::new();
    site.machine.write("/usr/bin/systemctl", SYSTEMCTL);
    site.machine.sh("mkdir -p /run/systemd/{system,generator}").success();
    site
}

fn publish(site: &Site, runners: &[Value]) -> String {
    site.publish_spec(&json!({"compile_playbooks": true, "runners": runners}), &[])
}

#[test]
fn a_restart_follows_its_unit_s_file_and_is_named_when_it_is_skipped() {
    let site = site();
    let restart = playbook(&["{name: restart, systemd: {name: lab, state: restarted}}"]);
    let version = |unit, other| {
        publish(&site, &[data(UNIT, unit), data("/srv/other", other), restart.clone()])
    };
    site.machine.boot(&version("1", "1")).success();
    site.update(&version("2", "1"), "").success();
    assert_eq!(site.trace(), "restart restart");
    let updated = site.update(&version("2", "2"), "").success();
    updated.says("Only --all runs the unchanged scripts: runner:site.yml#restart");
    assert_eq!(site.trace(), "");
}

#[test]
fn a_repair_of_a_unit_s_file_reloads_systemd_if_the_bundle_does() {
    let site = site();
    let reload = playbook(&["systemd: {daemon_reload: true}"]);
    site.machine.boot(&publish(&site, &[data(UNIT, "ours"), reload])).success();
    site.trace();
    site.machine.write(UNIT, "theirs");
    site.vm("drift --repair").success();
    assert_eq!(site.trace(), "daemon-reload");
}

#[test]
fn a_rollback_names_the_services_that_it_leaves_as_they_are() {
    let site = site();
    site.boot(&[data("/srv/a", "")]).success();
    let tasks = ["systemd: {name: one, state: stopped}", "systemd: {name: two, state: restarted}"];
    site.update(&publish(&site, &[playbook(&tasks)]), "").success();
    let result = site.vm("rollback").success();
    result.says("the stop of the unit one stays").says("what the unit two has last read stays");
}
