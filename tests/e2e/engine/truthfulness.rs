//! `status`, the login notice and the guest attribute tell one true story, whatever goes wrong.

use bootpack_bundle::report::State;
use bootpack_tests::cloud::{Effect, Fault, Gate};

use crate::site::*;

const NOTICE: &str = "/run/startup_script_msg";

fn reporting_site() -> Site {
    let site = Site::new();
    site.cloud.vm().enable_guest_attributes();
    site
}

fn reported_states(site: &Site) -> Vec<State> {
    site.reports().iter().map(|report| report.state).collect()
}

#[track_caller]
fn all_say_failed(site: &Site, step: &str) {
    site.vm("status").failure().says(step);
    eventually("the notice", || site.machine.read(NOTICE).starts_with("ERROR"));
    assert!(site.machine.read(NOTICE).contains(step));
    eventually("the guest attribute", || reported_states(site) == [State::Failed]);
}

#[test]
fn a_full_run_folder_hides_neither_a_failure_nor_a_success() {
    let site = reporting_site();
    let good = site.publish(&(0..40).map(|it| data(&format!("/srv/{it}"), "")).collect::<Vec<_>>());
    site.machine.write("/srv/good", good);
    site.machine.write(
        "/srv/bad",
        site.publish(&[shell("fill", "cat /dev/zero >>/run/filler; true"), shell("bad", "false")]),
    );
    site.machine.sh("mount -o remount,size=256k /run && bash /srv/good").success();
    site.machine.sh("cat /dev/zero >/run/filler; bash /srv/bad").failure();
    all_say_failed(&site, "runner:bad");
    site.machine.sh("cat /dev/zero >>/run/filler; bash /srv/good").success();
    site.vm("status").success().says("40 of 40 steps");
    assert_eq!(site.machine.read(NOTICE), "");
}

#[test]
fn after_sigkill_everything_says_so_and_nothing_of_the_run_is_left() {
    let site = reporting_site();
    let boot = site.start(&site.publish(&[gate("slow")]));
    site.await_file("/run/executor");
    eventually("the first report", || reported_states(&site) == [State::Running]);
    site.machine.sh("kill -KILL $(cat /run/executor)").success();
    finish(boot);
    all_say_failed(&site, "runner:slow was interrupted");
    eventually("every process to end", || {
        site.machine.sh("pgrep -f -r DRS 'boot [-]-store|/[s]low'").code == Some(1)
    });
}

#[test]
fn a_login_after_a_kill_of_every_process_is_not_told_that_start_up_is_running() {
    let site = Site::new();
    let boot = site.start(&site.publish(&[gate("slow")]));
    site.await_file("/run/executor");
    let login =
        || site.machine.sh("setpriv --reuid 4000 sh -ic '. /etc/profile.d/bootpack-notice.sh'");
    eventually("the notice", || login().stdout.contains("still running"));
    site.machine.sh("pkill -KILL -x bootpack-watch; kill -KILL -1").success();
    finish(boot);
    login().says("ERROR").never_says("still running");
}

#[test]
fn the_last_boot_s_success_is_replaced_while_this_one_waits_for_its_bundle() {
    let mut site = reporting_site();
    site.boot(&[]).success();
    site.machine.reboot();
    let (stub, gate) = (site.publish(&[tracer("new")]), Gate::default());
    site.cloud.inject(Fault::new(Effect::Wait(gate.clone())).on("manifest.json"));
    let boot = site.start(&stub);
    eventually("the report", || reported_states(&site) == [State::Running]);
    gate.open();
    finish(boot).success();
    assert_eq!(reported_states(&site), [State::Succeeded]);
}

#[test]
fn only_root_can_read_a_failed_step_s_output() {
    let site = reporting_site();
    site.boot(&[shell("bad", "echo pri'vate'; false")]).failure();
    site.vm("status").failure().says("| private");
    let as_user = |command| {
        site.machine.sh(&format!("setpriv --reuid 4000 --regid 4000 --clear-groups {command}"))
    };
    as_user("bootpack-vm status --json").failure().says("runner:bad").never_says("private");
    as_user("grep -rsl private /run/bootpack /run/startup_script_msg /var/log/bootpack /var/lib/bootpack --exclude-dir bin").never_says("/");
    assert_eq!(
        (reported_states(&site), site.reports()[0].log_tail.len()),
        (vec![State::Failed], 0)
    );
}

#[test]
fn an_error_has_the_same_code_on_the_console_and_in_json() {
    let site = Site::new();
    site.boot(&[]).success();
    site.vm("blame --json --bundle other")
        .failure()
        .says(r#""code": "no-such-step""#)
        .says("[no-such-step]");
    site.boot(&[shell("bad", "false")]).failure().says("[script-failed]\n");
    assert_eq!(site.vm("status --json").json()["runs"][0]["error_code"], "script-failed");
}

#[test]
fn a_panic_is_cleaned_up_after_and_recorded_with_its_place() {
    // Only a debug build can be asked to panic.
    let mut site = reporting_site();
    site.author = site.author.without_env("BOOTPACK_VM_BINARY");
    let stub = site.publish(&[data("note", ""), tracer("first"), tracer("second")]);
    for (place, file, trace) in
        [("plan", "run/mod.rs", ""), ("runner:second", "walk/attempts.rs", "first")]
    {
        site.machine.set_env("BOOTPACK_TEST_PANIC", place);
        site.machine.boot(&stub).failure().says("[vm-bug]");
        all_say_failed(&site, &format!("bug in bootpack-vm at bootstrap/src/engine/{file}:"));
        assert_eq!(site.trace(), trace);
        site.machine.sh("ls /var/lib/bootpack/tmp/*").exits(2);
    }
}
