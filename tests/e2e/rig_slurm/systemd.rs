//! A node like a real one, with systemd, where Slurm ends whatever a step leaves running.

use bootpack_tests::rig::{Container, Guest};
use bootpack_tests::runner::shell;
use bootpack_tests::{author, tools};
use serde_json::json;

use crate::cluster::{CONFIGURATION, INSTALL, enter_rig, eventually};

#[test]
fn an_update_runs_outside_slurm_s_step_so_that_its_daemons_and_mounts_stay() {
    let Some(slurm) = tools::cached("slurm/files") else { return };
    let Some(rig) = enter_rig() else { return };
    let author = author!();
    let script = "(setsid sleep 9999 &>/dev/null &)
        mount -t tmpfs scratch /mnt
        cat /proc/self/cgroup >/run/cgroup; env >/run/variables";
    let [old, new] = [json!([]), json!([shell("daemon.sh", script)])]
        .map(|runners| author.publish_to_folder(&json!({ "runners": runners }).to_string()));
    let mut node = Container::new(&rig);
    node.share(&slurm);
    node.share(author.home());
    node.write("/root/install.sh", INSTALL);
    node.write("/root/new.sh", new);
    node.write("/etc/slurm/slurm.conf", CONFIGURATION);
    node.boot();
    node.run_stub(&old).success();
    node.sh(&format!("bash /root/install.sh {} controller; slurmctld", slurm.display()));
    // Its tasks are in a cgroup and a mount namespace that are not the machine's.
    node.sh("systemd-run --unit slurmd --property PrivateMounts=yes slurmd -D -N n1");
    eventually("the node is idle", || node.sh("sinfo -hp batch -n n1 -o %t") == "idle");

    node.run("bootpack-vm rollout --stub /root/new.sh --nodes n1").success().says("1 updated");
    node.sh("systemctl stop slurmd");
    node.sh("pgrep -xf 'sleep 9999' && mountpoint /mnt");
    assert!(node.sh("cat /run/cgroup").contains("/run-"));
    assert!(!node.sh("cat /run/variables").contains("SLURM"));
}
