//! Reboots, with a `systemctl` that only takes note. The rig makes real ones.

use bootpack_bundle::report::State;
use bootpack_tests::Finished;
use serde_json::{Value, json};

use crate::site::*;

fn site_with_systemctl(body: &str) -> Site {
    let site = Site::new();
    for name in ["systemctl", "reboot"] {
        site.machine.write(&format!("/usr/local/sbin/{name}"), format!("#!/bin/sh\n{body}"));
    }
    site.machine.sh("chmod +x /usr/local/sbin/systemctl /usr/local/sbin/reboot").success();
    site
}

fn site() -> Site {
    site_with_systemctl("[ \"$1\" = reboot ] && touch /run/asked")
}

fn rebooting(name: &str) -> Value {
    with(tracer(name), json!({"reboot": true}))
}

/// Boots until a reboot is asked for, then shuts down as systemd does: SIGTERM for everyone.
fn boot_to_reboot(site: &mut Site, stub: &str) -> Finished {
    let mut boot = site.start(stub);
    site.await_file("/run/asked");
    site.vm("status --timeout 0.2").exits(3).says("status: rebooting");
    assert!(boot.try_wait().unwrap().is_none(), "the stub returned");
    site.machine.sh("kill -TERM -1").success();
    let boot = finish(boot);
    assert_eq!(boot.code, None, "{boot}");
    site.machine.reboot();
    boot.never_says("error")
}

#[test]
fn a_run_goes_on_after_each_reboot() {
    let mut site = site();
    let by_file = shell("b", "echo b >>/var/trace; touch \"$BOOTPACK_REBOOT_FILE\"");
    let stub = site.publish(&[tracer("mount"), rebooting("a"), by_file, tracer("c")]);
    boot_to_reboot(&mut site, &stub).says("rebooting for runner:a");
    assert_eq!(site.status().state, State::NotStarted);
    boot_to_reboot(&mut site, &stub).says("rebooting for runner:b");
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "mount a mount b mount c");
}

#[test]
fn a_compiled_playbook_goes_on_after_a_reboot_and_still_owes_its_handler() {
    let mut site = site();
    let playbook = "- hosts: all
  tasks:
  - {copy: {dest: /var/conf, content: a}, notify: restart}
  - shell: echo task >>/var/trace; touch $BOOTPACK_REBOOT_FILE
  handlers: [{name: restart, shell: echo handler >>/var/trace}]";
    let runner = json!({"type": "ansible-local", "destination": "a.yml", "content": playbook});
    let stub = site.publish_spec(&json!({"compile_playbooks": true, "runners": [runner]}), &[]);
    boot_to_reboot(&mut site, &stub).says("rebooting for runner:a.yml#shell");
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "task handler");
}

#[test]
fn no_stub_returns_from_a_nested_reboot() {
    let mut site = site();
    let inner = site.publish(&[rebooting("a"), tracer("b")]);
    let nested =
        with(once(shell("nested", &inner)), json!({"retries": 2, "on_failure": "continue"}));
    let stub = site.publish(&[nested, tracer("c")]);
    boot_to_reboot(&mut site, &stub);
    assert_eq!(site.trace(), "a");
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "b c");
}

#[test]
fn another_bundle_s_reboot_lets_a_step_finish_for_good() {
    let mut site = site();
    let spec = json!({"bundle_name": "other", "runners": [once(gate("slow")), tracer("after")]});
    let other = site.publish_spec(&spec, &[]);
    let bystander = site.start(&other);
    site.await_file("/run/executor");
    let asker = site.start(&site.publish(&[rebooting("a")]));
    site.await_file("/run/asked");
    site.machine.write("/run/go", "");
    eventually("both to wait", || {
        site.status().runs.iter().all(|run| run.state == State::Rebooting)
    });
    site.machine.reboot();
    for boot in [bystander, asker] {
        finish(boot);
    }
    site.machine.boot(&other).success();
    assert_eq!(site.trace(), "a slow after");
}

#[test]
fn a_kill_does_not_pass_for_the_reboot() {
    let mut site = site();
    let stub = site.publish(&[shell("pid", "echo $PPID >/run/pid"), rebooting("a"), tracer("b")]);
    let boot = site.start(&stub);
    site.await_file("/run/asked");
    site.machine.sh("kill -KILL $(cat /run/pid); rm /run/asked").success();
    finish(boot);
    boot_to_reboot(&mut site, &stub);
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "a b");
}

#[test]
fn a_script_that_reboots_by_itself_is_stopped_after_three_boots() {
    let mut site = site_with_systemctl("kill -TERM -1");
    let stub = site.publish(&[shell("loop", "echo x >>/var/trace; reboot; sleep 600")]);
    for _ in 0..3 {
        site.machine.boot(&stub).failure().says("runner:loop was interrupted");
        site.machine.reboot();
    }
    site.machine.boot(&stub).failure().says("reboot loop").says("reboot: true");
    assert_eq!(site.trace(), "x x x");
}

#[test]
fn a_script_that_fails_gets_no_reboot() {
    let site = site();
    let asks = with(
        shell("a", "touch \"$BOOTPACK_REBOOT_FILE\"; false"),
        json!({"on_failure": "continue"}),
    );
    site.boot(&[asks, tracer("b")]).failure();
    assert_eq!((site.trace().as_str(), site.machine.exists("/run/asked")), ("b", false));
}

#[test]
fn under_slurm_a_needed_reboot_is_a_failure_until_someone_makes_it() {
    let mut site = site();
    site.cloud.vm().set_attribute("slurm_instance_role", "compute");
    let stub = site.publish(&[rebooting("a"), tracer("b")]);
    for _ in 0..2 {
        site.machine
            .boot(&stub)
            .failure()
            .says("runner:a failed")
            .says("bake the step into the image");
    }
    assert_eq!((site.trace().as_str(), site.machine.exists("/run/asked")), ("a", false));
    site.machine.reboot();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "b");
}

#[test]
fn a_reboot_that_cannot_be_made_is_a_failure() {
    let site = site_with_systemctl("echo no bus >&2; exit 1");
    site.boot(&[rebooting("a"), tracer("b")]).failure().says("cannot reboot").says("no bus");
    assert_eq!((site.trace().as_str(), site.status().state), ("a", State::Failed));
}

#[test]
fn a_step_that_keeps_rebooting_is_stopped() {
    let mut site = site();
    // Each version of the step is a new one, which has not had its reboot yet.
    let version =
        |site: &Site, number: u32| site.publish(&[with(rebooting("a"), json!({"args": number}))]);
    for number in 0..3 {
        let stub = version(&site, number);
        boot_to_reboot(&mut site, &stub);
    }
    site.machine.boot(&version(&site, 3)).failure().says("rebooted the machine 3 times");
    assert!(!site.machine.exists("/run/asked"));
}

#[test]
fn a_run_that_waits_for_another_s_reboot_gives_up_its_lock_when_that_fails() {
    let site = site_with_systemctl(
        "touch /run/asked; until [ -e /run/refuse ]; do sleep 0.02; done; exit 1",
    );
    let other = site.publish_spec(
        &json!({"bundle_name": "other", "runners": [gate("slow"), tracer("after")]}),
        &[],
    );
    let mut bystander = site.start(&other);
    site.await_file("/run/executor");
    let asker = site.start(&site.publish(&[rebooting("a")]));
    site.await_file("/run/asked");
    site.machine.write("/run/go", "");
    eventually("both to wait", || {
        site.status().runs.iter().all(|run| run.state == State::Rebooting)
    });
    site.machine.write("/run/refuse", "");
    finish(asker).failure();
    eventually("the other run to end", || bystander.try_wait().unwrap().is_some());
    finish(bystander).failure().says("which did not come");
    site.machine.boot(&other).success();
}

#[test]
fn a_reboot_that_is_accepted_and_never_comes_is_a_failure() {
    let mut site = site();
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", "0");
    let mut boot = site.start(&site.publish(&[rebooting("a")]));
    eventually("the run to end", || boot.try_wait().unwrap().is_some());
    finish(boot).failure().says("[reboot-failed]");
    assert_eq!(site.status().state, State::Failed);
}

#[test]
fn a_script_of_another_user_can_ask_for_a_reboot_and_cannot_read_root_s_scripts() {
    let mut site = site();
    let script = "! grep -rs hush /var/lib/bootpack/tmp --include=root.sh && touch \"$BOOTPACK_REBOOT_FILE\"";
    let stub = site.publish(&[
        shell("root.sh", "true # hush"),
        with(shell("user.sh", script), json!({"user": "nobody"})),
    ]);
    boot_to_reboot(&mut site, &stub).says("rebooting for runner:user.sh");
}
