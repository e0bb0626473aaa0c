//! What the first release published, and what it left on a machine.

use bootpack_tests::Machine;

use crate::{SPEC, Site};

const TUNABLES: &str = "/etc/profile.d/set_ofi_cloud_rdma_tunables.sh";

/// Reboots, runs the stub, and returns the names of the scripts that ran.
#[track_caller]
fn ran_at_next_boot(machine: &mut Machine, stub: &str) -> String {
    machine.reboot();
    machine.boot(stub).success();
    machine.sh("bootpack-vm status").success().says("succeeded");
    machine.sh("xargs </ran && rm /ran").success().stdout.trim().to_owned()
}

#[test]
fn an_old_bundle_opens_in_inspect_verify_and_diff() {
    let Some(Site { old, new, cloud: _cloud }) = Site::new() else { return };
    new.write("old.sh", old.publish(SPEC, &[]));
    new.write("old.pub", old.run(&["key", "show"]).success().stdout);
    new.write("new.sh", new.publish(&SPEC.replace("echo always", "echo changed"), &[]));

    let verdict = new.run(&["verify", "old.sh", "--key", "old.pub", "--json"]).success().json();
    assert_eq!([&verdict["verified"], &verdict["signer_proven"]], [true, true]);
    new.run(&["inspect", "old.sh"]).success().says("once.sh").says("/etc/placed").says("/opt/tree");
    new.run(&["inspect", "old.sh", "--html"]).success().says("echo once");
    let diff = new.run(&["diff", "old.sh", "new.sh"]).success();
    diff.says("-echo always").says("+echo changed").never_says("once.sh").never_says("/etc/placed");
}

#[test]
fn a_machine_that_it_booted_moves_on_and_back_with_no_once_step_run_again() {
    let Some(site) = Site::new() else { return };
    let (old, new) = (site.old.publish(SPEC, &[]), site.new.publish(SPEC, &[]));
    let mut machine = site.machine();
    assert_eq!(ran_at_next_boot(&mut machine, &old), "image once always");

    assert_eq!(ran_at_next_boot(&mut machine, &new), "always");
    machine.sh("bootpack-vm logs runner:once.sh && bootpack-vm blame").success();
    assert_eq!(ran_at_next_boot(&mut machine, &old), "always");
    assert_eq!(ran_at_next_boot(&mut machine, &new), "always");

    // Only the old ledger says that this file is ours to remove.
    assert!(machine.exists(TUNABLES));
    let without_option = site.new.publish(&SPEC.replace("tunables: true", "tunables: false"), &[]);
    assert_eq!(ran_at_next_boot(&mut machine, &without_option), "always");
    assert!(!machine.exists(TUNABLES));
}

#[test]
fn an_image_that_it_baked_boots_todays_bundle_with_no_step_baked_again() {
    let Some(site) = Site::new() else { return };
    let mut machine = site.machine();
    machine.boot(&site.old.publish(SPEC, &["--stage", "image"])).success();
    assert_eq!(machine.sh("xargs </ran && rm /ran").success().stdout, "image once always\n");
    site.cloud.vm().edit(|vm| vm.id += 1);

    let new = site.new.publish(SPEC, &[]);
    assert_eq!(ran_at_next_boot(&mut machine, &new), "always");
    assert_eq!(ran_at_next_boot(&mut machine, &new), "always");
}

#[test]
fn an_old_stub_boots_on_a_machine_that_only_todays_release_has_set_up() {
    let Some(site) = Site::new() else { return };
    let (old, new) = (site.old.publish(SPEC, &[]), site.new.publish(SPEC, &[]));
    let mut machine = site.machine();
    assert_eq!(ran_at_next_boot(&mut machine, &new), "image once always");
    machine.sh("rm -r /etc/placed /opt/tree").success();

    assert_eq!(ran_at_next_boot(&mut machine, &old), "always");
    assert_eq!(machine.read("/etc/placed") + &machine.read("/opt/tree/text"), "placedtext");
    // Two stubs of one start-up script, in the same boot.
    machine.boot(&new).success();
    machine.boot(&old).success();
    assert_eq!(machine.read("/ran"), "always\nalways\n");
}

#[test]
fn a_machine_that_it_booted_can_be_updated_and_rolled_back_and_its_stub_serves_for_an_update() {
    let Some(site) = Site::new() else { return };
    let machine = site.machine();
    machine.write("/old.sh", site.old.publish(SPEC, &[]));
    machine
        .write("/new.sh", site.new.publish(&SPEC.replace("content: placed", "content: new"), &[]));
    machine.sh("bash /old.sh && rm /ran").success();
    for (command, content) in [
        ("bash /new.sh update", "new"),
        ("bootpack-vm rollback", "placed"),
        ("bootpack-vm update --stub /new.sh", "new"),
        ("bootpack-vm update --stub /old.sh", "placed"),
    ] {
        machine.sh(&format!("{command} && bootpack-vm drift")).success().never_says("warning");
        assert_eq!(machine.read("/etc/placed"), content, "{command}");
    }
    machine.sh("bash /old.sh && ! grep -v always /ran").success();
}
