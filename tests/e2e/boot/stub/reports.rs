//! What `status`, the login notice and the guest attribute say before `bootpack-vm` has started.

use std::thread;

use bootpack_tests::cloud::{Effect, Fault, Gate, Service};

use super::{System, hello};
use crate::Site;

on_each_system! {
    a_failure_replaces_the_earlier_success_even_when_run_is_full,
    while_it_retries_start_up_is_said_to_be_running,
    a_killed_stub_leaves_no_curl_and_counts_as_failed,
}

/// A machine whose last boot succeeded and said so, and which must now fetch `bootpack-vm` again.
fn after_a_good_boot(system: &System) -> (Site, String) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    site.cloud.vm().enable_guest_attributes();
    site.machine.boot(&stub).success();
    assert!(guest_attributes(&site).contains("succeeded"));
    site.machine.sh("rm -r /var/lib/bootpack/bin /etc/profile.d/bootpack-notice.sh").success();
    site.machine.reboot();
    site.cloud.vm().edit(|vm| vm.guest_queries.clear());
    (site, stub)
}

fn guest_attributes(site: &Site) -> String {
    site.cloud.vm().edit(|vm| vm.guest_attributes.values().cloned().collect())
}

fn shown_at_login(site: &Site) -> String {
    let log_in = "setpriv --reuid 4000 /bin/sh -ic '. /etc/profile.d/bootpack-notice.sh'";
    site.machine.sh(log_in).stdout
}

#[track_caller]
fn assert_all_tell_of_failure(site: &Site, cause: &str) {
    site.machine.sh("bootpack-vm status").failure().says(cause);
    let shown = shown_at_login(site);
    assert!(shown.contains("start-up failed") && shown.contains(cause), "{shown}");
    assert_eq!(guest_attributes(site), "");
}

fn a_failure_replaces_the_earlier_success_even_when_run_is_full(system: &System) {
    let (site, stub) = after_a_good_boot(system);
    site.machine.write("/srv/stub", stub);
    site.machine.sh("mount -o remount,size=64k /run; cat /dev/zero >/run/filler").says("No space");
    site.cloud.inject(Fault::status(404).on("blobs").times(1));

    site.machine.sh("bash /srv/stub").failure();

    assert_all_tell_of_failure(&site, "HTTP 404");
    site.machine.sh("rm /run/filler; bash /srv/stub && bootpack-vm status").success();
    assert_eq!(shown_at_login(&site), "");
}

fn while_it_retries_start_up_is_said_to_be_running(system: &System) {
    let (mut site, stub) = after_a_good_boot(system);
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", "600");
    let gate = Gate::default();
    site.cloud.inject(Fault::status(503).on("blobs").times(1));
    site.cloud.inject(Fault::new(Effect::Wait(gate.clone())).on("blobs").after(1));

    let (shown, reported) = thread::scope(|scope| {
        scope.spawn(|| site.machine.boot(&stub).success());
        gate.await_arrivals(1);
        let seen = (shown_at_login(&site), guest_attributes(&site));
        site.cloud.vm().edit(|vm| vm.guest_queries.clear());
        gate.open();
        seen
    });

    assert!(shown.contains("start-up is still running"), "{shown}");
    assert_eq!(reported, "");
    assert_eq!(shown_at_login(&site), "");
}

fn a_killed_stub_leaves_no_curl_and_counts_as_failed(system: &System) {
    // Slurm's timeout kills the shell alone, and timeout(1) its whole process group.
    for (kill, service, awaited) in [
        ("kill -KILL $pid", Service::Storage, "blobs"),
        ("kill -TERM $pid", Service::Metadata, "token"),
        ("kill -KILL -- -$pid", Service::Storage, "blobs"),
    ] {
        let (mut site, stub) = after_a_good_boot(system);
        site.machine.set_env("BOOTPACK_STALL_SECONDS", "900");
        site.machine.write("/run/stub", stub);
        let gate = Gate::default();
        let pause = Fault::new(Effect::Wait(gate.clone()));
        site.cloud.inject(pause.service(service).on(awaited).times(1));
        let start = "setsid bash -c 'echo $$ >/run/pid; exec bash /run/stub' &>/run/output &";
        site.machine.sh(start).success();
        gate.await_arrivals(1);

        site.machine.sh(&format!("pid=$(</run/pid); {kill}")).success();

        let session_ends =
            "for _ in {1..600}; do pgrep -s $(</run/pid) >/dev/null || exit 0; sleep 0.1; done
                            pgrep -as $(</run/pid); exit 1";
        site.machine.sh(session_ends).success();
        gate.open();
        assert_all_tell_of_failure(&site, "killed while it fetched");
        assert_eq!(site.machine.sh("find /var/lib/bootpack/bin -type f").stdout, "");
    }
}

#[test]
fn a_stub_for_a_folder_removes_the_earlier_report_too() {
    let site = Site::new();
    let stub = site.author.publish_to_folder(&hello().to_string());
    site.cloud.vm().enable_guest_attributes();
    site.machine.boot(&stub).success();
    assert!(guest_attributes(&site).contains("succeeded"));
    site.cloud.vm().edit(|vm| vm.guest_queries.clear());
    site.machine.sh("rm -r /var/lib/bootpack/bin").success();
    std::fs::remove_dir_all(site.author.path("store")).unwrap();

    site.machine.boot(&stub).failure().says("[store-missing]");

    assert_eq!(guest_attributes(&site), "");
}
