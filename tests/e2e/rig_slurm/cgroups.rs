//! Slurm 24.11 with its cgroup plugins, which need a kernel of the guest's own.
//!
//! These run only when asked for: `tests/run --all --test rig_slurm -- --ignored`.

use std::process::Command;

use bootpack_tests::rig::{Container, Guest, Vm};
use bootpack_tests::runner::shell;
use bootpack_tests::{Finished, author, tools};
use serde_json::json;

use crate::cluster::{INSTALL, enter_rig, eventually};
use crate::toolkit::CONFIGURATION;

/// Only Debian 12 boots under qemu here, so it gets the newer libraries that this Slurm needs.
/// It keeps its own libdbus, without which its bus would not start.
const COPY_IN: &str = r#"set -e
shopt -s extglob
cp -a --remove-destination "$1"/usr/lib/*-linux-gnu/!(libdbus*).so* "$0"/usr/lib/*-linux-gnu/
cp -a "$2" "$0/opt/slurm"
mkdir -p "$0$3"
cp -aT "$3" "$0$3""#;

fn check_under(plugin: &str, kernel_arg: &str) {
    let Some(slurm) = tools::cached("slurm13/files") else { return };
    let Some(libraries) = tools::cached("guest/debian13/root") else { return };
    let Some(rig) = enter_rig() else { return };
    let author = author!();
    let script = "nproc >/root/cpus; (setsid sleep 9999 &>/dev/null &)";
    let [old, new] = [json!([]), json!([shell("daemon.sh", script)])]
        .map(|runners| author.publish_to_folder(&json!({ "runners": runners }).to_string()));
    let image = Container::new(&rig);
    let folders = [&image.path("/"), &libraries, &slurm, author.home()];
    Finished::of(Command::new("bash").args(["-c", COPY_IN]).args(folders)).success();
    // The author's folder is in /tmp, which a boot would empty.
    image.write("/etc/tmpfiles.d/tmp.conf", "");
    image.write("/root/install.sh", INSTALL);
    image.write("/root/old.sh", old);
    image.write("/root/new.sh", new);
    image.write("/etc/slurm/slurm.conf", CONFIGURATION.to_owned() + "MessageTimeout=60\n");
    let mut node = Vm::from_image_of(&rig, &image);
    node.set_cpus(2);
    node.add_kernel_arg(kernel_arg);
    // This test has no metadata server.
    node.add_kernel_arg("systemd.mask=google-startup-scripts.service");
    node.boot();
    node.sh(&format!(
        "bash /root/old.sh
        ip address add 127.0.0.2/8 dev lo
        bash /root/install.sh /opt/slurm controller {plugin}
        echo ConstrainCores=yes >>/etc/slurm/cgroup.conf
        for hook in prolog epilog; do install -D /bin/true /slurm/custom_scripts/$hook.d/a; done
        systemd-run --wait --pipe true
        slurmctld
        systemd-run --unit slurm --property Delegate=yes slurmd -D -N n1"
    ));
    eventually("the node is idle", || {
        node.sh("systemctl is-active --quiet slurm; sinfo -hp batch -n n1 -o %t") == "idle"
    });

    node.run("bootpack-vm rollout --stub /root/new.sh --nodes n1").success().says("1 updated");

    // A step of Slurm's has one CPU even without its binding, and loses its daemons.
    let step = "srun --no-allocate --quiet --cpu-bind=none -w n1 \
                bash -c '(setsid sleep 8888 &>/dev/null &); nproc'";
    assert_eq!(node.sh(step), "1");
    eventually("Slurm has killed it", || node.run("pgrep -xf 'sleep 8888'").code == Some(1));
    assert_eq!(node.sh("cat /root/cpus"), "2");
    let cgroups = node.sh("cat /proc/$(pgrep -xf 'sleep 9999')/cgroup");
    assert!(!cgroups.contains("slurm"), "{cgroups}");
}

#[test]
#[ignore = "takes minutes under qemu"]
fn an_update_escapes_slurm_s_cgroups_of_version_1() {
    check_under("cgroup/v1", "systemd.unified_cgroup_hierarchy=0");
}

#[test]
#[ignore = "takes minutes under qemu"]
fn an_update_escapes_slurm_s_cgroups_of_version_2() {
    check_under("cgroup/v2", "systemd.unified_cgroup_hierarchy=1");
}
