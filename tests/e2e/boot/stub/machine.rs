//! The stub on machines that are damaged, restricted or busy.

use std::thread;

use bootpack_tests::cloud::{Effect, Fault, Gate, Service};
use serde_json::json;

use super::{System, hello};
use crate::{Site, pinned};

on_each_system! {
    a_damaged_copy_is_fetched_again_and_a_failure_shows_in_status,
    the_machines_own_faults_are_named,
    with_var_mounted_noexec_the_executable_is_kept_under_usr_local,
}

fn a_damaged_copy_is_fetched_again_and_a_failure_shows_in_status(system: &System) {
    let site = system.site();
    let stub = site.publish(&hello());
    site.machine.boot(&stub).success();
    site.machine.sh("echo junk | tee -a $(find /var/lib/bootpack/bin -type f)").success();

    site.cloud.inject(Fault::status(404).on("blobs").times(1));
    site.machine.boot(&stub).failure();
    site.machine.sh("bootpack-vm status").failure();

    site.machine.boot(&stub).success();
    site.machine.sh("bootpack-vm status").success();
}

fn the_machines_own_faults_are_named(system: &System) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    let (state, fallback) = ("/var/lib/bootpack", "/usr/local/lib/bootpack");
    for (before, why) in [
        ("HOSTTYPE=riscv64".to_owned(), "no bootpack-vm for riscv64"),
        (mount("size=64k", state), "disk full"),
        (mount("noexec", state) + &mount("noexec", fallback), "both mounted noexec"),
        (mount("ro", state), "cannot create"),
    ] {
        site.machine.reboot();
        site.machine.write("/run/stub", &stub);
        site.machine.sh(&format!("{before} bash /run/stub")).failure().says(why);
    }
}

fn mount(options: &str, folder: &str) -> String {
    format!("mkdir -p {folder}; mount -t tmpfs -o mode=755,{options} x {folder};")
}

fn with_var_mounted_noexec_the_executable_is_kept_under_usr_local(system: &System) {
    let site = system.site();
    let stub = site.publish(&hello());
    site.machine.sh(&mount("noexec", "/var/lib/bootpack")).success();

    site.machine.boot(&stub).success();

    assert!(site.machine.exists("/ran"));
    let folder = "/usr/local/lib/bootpack/bin";
    let kept =
        site.machine.sh(&format!("find /var/lib/bootpack/bin {folder} -type f -printf '%p %u %m'"));
    assert_eq!(kept.stdout, format!("{folder}/{} root 755", pinned(&stub, "sha256")));
    site.cloud.clear_requests();
    site.machine.boot(&stub).success();
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);
}

#[test]
fn twenty_stubs_that_start_at_once_on_a_cold_machine_all_succeed() {
    let site = Site::new();
    let publish = |name| site.publish(&json!({"bundle_name": name, "runners": hello()["runners"]}));
    let stubs = ["a", "b", "c", "d"].map(publish);
    let left_by_a_power_cut = "/var/lib/bootpack/bin/partial/1.1";
    site.machine.write(left_by_a_power_cut, "");
    site.machine.sh(&format!("touch -d yesterday {left_by_a_power_cut}")).success();
    let gate = Gate::default();
    site.cloud.inject(Fault::new(Effect::Wait(gate.clone())).on("blobs"));

    thread::scope(|scope| {
        for stub in stubs.iter().cycle().take(20) {
            scope.spawn(|| site.machine.boot(stub).success().never_says("warning"));
        }
        gate.await_arrivals(20);
        gate.open();
    });

    site.machine.sh("bootpack-vm status").success();
    let kept = site.machine.sh("find /var/lib/bootpack/bin -type f -printf %P").stdout;
    assert_eq!(kept, pinned(&stubs[0], "sha256"));
}

#[test]
fn without_a_working_openssl_the_executable_is_checked_all_the_same() {
    for spoil in ["rm /usr/bin/openssl", "cp /bin/false /usr/bin/openssl"] {
        let site = Site::new();
        let stub = site.publish(&hello());
        site.machine.sh(&format!("{spoil} && ! openssl version")).success();

        site.cloud.inject(Fault::new(Effect::FlipBit(1000)).on("blobs").times(1));
        site.machine.boot(&stub).failure().says("signed SHA-256");
        site.machine.boot(&stub).success();

        site.cloud.clear_requests();
        site.machine.boot(&stub).success();
        assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);
    }
}
