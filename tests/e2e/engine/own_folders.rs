//! Runners that mount over, link to or remove the folders that bootpack works in.

use serde_json::json;

use crate::site::*;

#[test]
fn cleaning_up_never_deletes_through_a_mount_or_a_link() {
    let takeovers = [
        "mkdir -p a/b && mount --bind /srv/share a/b",
        "mount --bind /srv/share \"$PWD\"",
        "ln -s /srv/share link",
        "d=$PWD; cd /; rm -rf \"$d\"; ln -s /srv/share \"$d\"",
        "cp /srv/share/thesis .; rm -r /srv/share; mv \"$PWD\" /srv/share",
        "mkdir -p /run/bootpack/secrets/$BOOTPACK_RUN; mount --bind /srv/share /run/bootpack/secrets/$BOOTPACK_RUN",
    ];
    for takeover in takeovers {
        let site = Site::new();
        site.machine.write("/srv/share/thesis", "years of work");
        let stub = site.publish(&[
            data("note", "here"),
            shell("take", takeover),
            shell("next", "cat note >>/var/trace"),
        ]);
        site.machine.boot(&stub).success();
        assert_eq!(site.trace(), "here", "{takeover}");
        site.boot(&[data("thesis", "ours")]).success();
        assert_eq!(site.machine.read("/srv/share/thesis"), "years of work", "{takeover}");
    }
}

#[test]
fn trimming_logs_and_sealing_an_image_leave_linked_and_mounted_folders_alone() {
    let site = Site::new();
    let prepare = "mkdir -p /srv/{linked,bound} /var/log/bootpack/bound; cd /srv
        truncate -s 300M {linked,bound}/job.log
        ln -s /srv/linked /var/log/bootpack/linked; mount --bind bound /var/log/bootpack/bound";
    site.machine.sh(prepare).success();
    let inside = "d=/var/log/bootpack/$BOOTPACK_RUN/share; mkdir $d; mount --bind /srv/bound $d";
    let stub =
        site.publish_spec(&json!({"runners": [shell("mount", inside)]}), &["--stage", "image"]);
    site.machine.boot(&stub).success();
    site.machine.sh("ls /srv/{linked,bound}/job.log").success();
}

#[test]
fn the_state_the_logs_and_the_command_outlast_a_mount_or_a_removal() {
    let mount = "for d in /var/lib /var/log /usr/local; do mkdir -p /srv/disk$d; mount --bind /srv/disk$d $d; done";
    let remove = "rm -rf /var/lib/bootpack /var/log/* /usr/local/sbin";
    // What the runner does, and whether the next boot has done it before the stub starts, as by fstab.
    for (takeover, is_lasting) in [(mount, false), (mount, true), (remove, false)] {
        let mut site = Site::new();
        let runners = [
            once(shell("before", "echo before | tee -a /var/trace")),
            once(shell("take", takeover)),
            once(tracer("after")),
        ];
        let stub = site
            .publish_spec(&json!({"set_ofi_cloud_rdma_tunables": true, "runners": runners}), &[]);
        site.machine.boot(&stub).success().never_says("warning");
        site.machine.sh("/usr/local/sbin/bootpack-vm status").success();
        assert_eq!(site.vm("logs before").stdout, "before\n", "{takeover}");

        site.machine.reboot();
        if is_lasting {
            site.machine.sh(mount).success();
        }
        site.machine.boot(&stub).success();
        assert_eq!(site.trace(), "before after", "{takeover}, lasting: {is_lasting}");
        site.boot(&[]).success().says("removed /etc/profile.d/");
    }
}

#[test]
fn a_bake_that_mounts_over_the_state_leaves_its_receipt_below_the_mount_too() {
    let mut site = Site::new();
    let runners = [shell("mount", "mount -t tmpfs tmpfs /var/lib"), once(tracer("once"))];
    site.machine
        .boot(&site.publish_spec(&json!({"runners": runners}), &["--stage", "image"]))
        .success();
    site.machine.reboot();
    site.cloud.vm().edit(|vm| vm.id += 1);
    assert!(!site.machine.exists("/var/lib/bootpack/baking"));
    site.boot(&runners).success();
    assert_eq!(site.trace(), "once");
}

#[test]
fn a_bundle_runs_when_var_is_mounted_noexec() {
    let site = Site::new();
    site.machine.sh("mount --bind /var /var && mount -o remount,bind,noexec /var").success();
    let helper =
        with(data("helper", "#!/bin/sh\necho helper >>/var/trace"), json!({"mode": "0755"}));
    site.boot(&[helper, shell("use", "./helper")]).success();
    site.vm("status").success();
    assert_eq!(site.trace(), "helper");
}
