//! Slurm 24.11 as the Toolkit configures it, on nodes with systemd.

use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::runner::shell;
use bootpack_tests::{Author, author, tools};
use serde_json::{Value, json};

use crate::cluster::{INSTALL, column, enter_rig, eventually};

pub const CONFIGURATION: &str = include_str!("toolkit.conf");
const SCRIPTS: &str = "/slurm/custom_scripts";
/// Notes each call, and fails if a file of the hook's name is in `/root`.
const HOOK: &str = r#"#!/bin/sh
echo "$SLURM_SCRIPT_CONTEXT ${0##*/} $SLURM_JOB_USER" >>/root/hooks
echo "$SLURM_JOB_ID $SLURMD_NODENAME $SLURM_JOB_NODELIST $SLURM_CLUSTER_NAME" >>/root/jobs
[ ! -e "/root/$SLURM_SCRIPT_CONTEXT" ]
"#;

/// A controller, and three cloud nodes that are up among a hundred that are not.
struct Site {
    controller: Container,
    nodes: [Container; 3],
    author: Author,
    _rig: Rig,
}

impl Site {
    fn new() -> Option<Self> {
        let slurm = tools::cached("slurm13/files")?;
        let rig = enter_rig()?;
        let author = author!();
        let first = author.publish_to_folder(r#"{"runners": []}"#);
        // Slurm refuses cgroups in a container whose host has both versions. `cgroups.rs` has them.
        let configuration =
            CONFIGURATION.replace(",task/cgroup", "").replace("/cgroup", "/linuxproc");
        let start = |name: &str, daemon: &str| {
            let mut guest = Container::from_cache(&rig, "debian13");
            // Debian 13 would mount a new /tmp over the author's folder.
            guest.write("/etc/systemd/system/tmp.mount", "");
            guest.share(&slurm);
            guest.share(author.home());
            guest.write("/root/install.sh", INSTALL);
            guest.write("/etc/slurm/slurm.conf", &configuration);
            for hook in ["prolog.d/a", "epilog.d/a", "epilog.d/b c"] {
                guest.write(&format!("{SCRIPTS}/{hook}"), HOOK);
            }
            let install = format!("bash /root/install.sh {} {name} disabled", slurm.display());
            let unit = format!(
                "[Unit]\nAfter=dbus.service\n[Service]\nExecStart=bash -c '{install} && exec {daemon}'\n\
                 Delegate=yes\n[Install]\nWantedBy=multi-user.target\n"
            );
            guest.write("/etc/systemd/system/slurm.service", unit);
            guest.boot();
            guest.run_stub(&first).success();
            guest.sh(&format!("chmod -R +x {SCRIPTS}; systemctl enable --now slurm"));
            guest
        };
        let mut controller = start("controller", "slurmctld -D");
        eventually("the controller is up", || controller.run("scontrol ping").code == Some(0));
        let nodes = ["n1", "n2", "n3"].map(|name| start(name, &format!("slurmd -D -N {name}")));
        let mut site = Self { controller, nodes, author, _rig: rig };
        eventually("three nodes are idle", || {
            for node in &mut site.nodes {
                node.sh("systemctl is-active slurm");
            }
            site.states() == "idle idle idle"
        });
        Some(site)
    }

    /// Puts the new stub where the Toolkit's Slurm would.
    fn deploy(&self, runners: Value) {
        let stub = self.author.publish_to_folder(&json!({ "runners": runners }).to_string());
        for node in &self.nodes {
            node.write(&format!("{SCRIPTS}/nodeset.d/cpu/ghpc_nodeset_startup.sh"), &stub);
        }
    }

    fn states(&mut self) -> String {
        self.controller.sh("sinfo -hNp batch -n n[1-3] -o %t | xargs")
    }

    fn drained(&mut self) -> String {
        self.controller.sh("sinfo -hNp batch -t drain -o '%N %E'")
    }

    fn start_rollout(&mut self, flags: &str) {
        self.controller.sh(&format!(
            "rm -f /root/status
            (set +e; BOOTPACK_RETRY_SECONDS=2 bootpack-vm rollout --json {flags} >/root/result
            echo $? >/root/status) &>/root/log &"
        ));
    }

    /// The result, with only the nodes `n1` to `n3` in `nodes`.
    #[track_caller]
    fn finish_rollout(&mut self, status: &str) -> Value {
        let controller = &mut self.controller;
        eventually("the rollout has ended", || {
            controller.run("test -s /root/status").code == Some(0)
        });
        let log = controller.sh("tail -v /root/log /var/log/bootpack/rollout/* || true");
        assert_eq!(controller.sh("cat /root/status"), status, "{log}");
        assert_eq!(controller.sh("scontrol show reservations"), "No reservations in the system");
        let mut result: Value = controller.sh("cat /root/result").parse().unwrap();
        let nodes = result["nodes"].as_array_mut().unwrap();
        nodes.retain(|node| node["name"].as_str().unwrap().starts_with('n'));
        result
    }

    #[track_caller]
    fn rollout(&mut self, flags: &str, status: &str) -> Value {
        self.start_rollout(flags);
        self.finish_rollout(status)
    }
}

#[test]
fn an_update_has_the_whole_node_and_leaves_it_as_a_job_would() {
    let Some(mut site) = Site::new() else { return };
    let script = "nproc >/root/cpus; (setsid sleep 9999 &>/dev/null &); echo update >>/root/hooks";
    site.deploy(json!([shell("daemon.sh", script)]));

    // A tenth of the nodes that exist is one.
    let result = site.rollout("", "0");
    assert_eq!(result["counts"], json!({"powered_down": 100, "updated": 3}));
    assert_eq!(column(&result, "wave"), json!([1, 2, 3]));
    for node in &mut site.nodes {
        let hooks = "prolog_slurmd a root\nepilog_slurmd b c root\nepilog_slurmd a root\nupdate";
        assert_eq!(node.sh("cat /root/hooks"), hooks);
        assert_eq!(node.sh("uniq /root/jobs"), node.sh("head -n 1 /root/jobs"));
        assert_eq!(node.sh("cat /root/cpus"), node.sh("nproc"));
        eventually("Slurm's step has ended", || {
            node.sh("pgrep -cf 'slurmstepd: \\[[0-9]' || true") == "0"
        });
        node.sh("pgrep -xf 'sleep 9999'");
    }

    assert_eq!(site.controller.sh("srun --no-allocate --quiet -w n1 nproc"), "1");

    // An Epilog that fails drains the node, as after a job, and so does a Prolog.
    site.nodes[0].sh("touch /root/epilog_slurmd");
    site.rollout("--nodes n1", "1");
    assert_eq!(site.drained(), "n1 bootpack rollout: Slurm's Epilog failed (slurm-failed)");
    site.nodes[0].sh("rm /root/epilog_slurmd");
    site.rollout("--nodes n1", "0");
    site.nodes[0].sh("touch /root/prolog_slurmd");
    assert_eq!(column(&site.rollout("--nodes n1", "1"), "state"), json!(["failed"]));
    eventually("Slurm has drained it", || !site.drained().is_empty());
    site.nodes[0].sh("rm /root/prolog_slurmd");
    assert_eq!(column(&site.rollout("--nodes n1", "1"), "state"), json!(["skipped"]));

    // Nodes with exclusive jobs are deleted afterwards, so there is nothing to wait for.
    site.controller.sh("sbatch -p exclusive -w n[2-3] -D / -o /dev/null --wrap 'sleep 600'");
    eventually("the job runs", || site.controller.sh("squeue -ho %T") == "RUNNING");
    assert_eq!(site.rollout("--nodes n[2-3]", "0")["counts"], json!({"powered_down": 2}));
}

#[test]
fn a_rebooted_node_returns_to_service_only_once_its_checks_pass() {
    let Some(mut site) = Site::new() else { return };
    let mut patch = shell("patch.sh", "echo patch >>/root/trace");
    patch["reboot"] = "true".into();
    let mut check =
        shell("check.sh", "while [ -e /root/stall ]; do sleep 0.1; done; [ ! -e /root/sick ]");
    check["run"] = "check".into();
    site.deploy(json!([patch, shell("after.sh", "echo after >>/root/trace"), check]));

    // The canary's check fails after its reboot, and no other node is touched.
    site.nodes[0].sh("touch /root/sick");
    site.start_rollout("--reboot");
    await_reboot(&mut site.nodes[0]);
    assert_eq!(site.drained(), "n1 bootpack rollout: rebooting for runner:patch.sh");
    site.nodes[0].boot();
    let result = site.finish_rollout("1");
    assert_eq!(column(&result, "state"), json!(["failed", "pending", "pending"]));
    assert!(site.drained().starts_with("n1 bootpack rollout: runner:check.sh failed"));

    // Once it is well it needs no second reboot. The next node takes no job before its check ends.
    site.nodes[0].sh("rm /root/sick");
    site.nodes[1].sh("touch /root/stall");
    site.start_rollout("--reboot --nodes n[1-2]");
    await_reboot(&mut site.nodes[1]);
    site.nodes[1].boot();
    site.controller.sh("sbatch -w n2 -D / -o /dev/null --wrap 'echo job >>/root/trace'");
    eventually("the check runs", || site.nodes[1].run("pgrep -f '[c]heck.sh'").code == Some(0));
    assert_eq!(site.drained(), "n2 bootpack rollout: rebooting for runner:patch.sh");
    site.nodes[1].sh("echo checked >>/root/trace; rm /root/stall");
    let result = site.finish_rollout("0");
    assert_eq!(column(&result, "state"), json!(["unchanged", "updated"]));
    assert_eq!(column(&result, "reboots"), json!([0, 1]));
    assert_eq!(site.drained(), "");
    eventually("the job has run", || {
        site.nodes[1].sh("xargs </root/trace") == "patch after checked job"
    });

    // Without the flag nothing reboots. With it, a node that stays away stays drained.
    let result = site.rollout("--nodes n3", "1");
    assert_eq!(result["nodes"][0]["error"]["code"], "reboot-owed");
    site.start_rollout("--reboot --nodes n3 --timeout 10s");
    await_reboot(&mut site.nodes[2]);
    site.finish_rollout("1");
    assert_eq!(site.drained(), "n3 bootpack rollout: runner:patch.sh failed (reboot-failed)");
}

#[test]
fn a_reboot_that_is_owed_is_made_up_and_each_step_gets_its_own() {
    let Some(mut site) = Site::new() else { return };
    let mut patch = shell("patch.sh", "true");
    patch["reboot"] = "true".into();
    site.deploy(json!([patch]));
    assert_eq!(column(&site.rollout("--nodes n1", "0"), "reboot_owed"), json!(["runner:patch.sh"]));
    site.start_rollout("--reboot --nodes n1");
    await_reboot(&mut site.nodes[0]);
    site.nodes[0].boot();
    let result = site.finish_rollout("0");
    assert_eq!(column(&result, "reboot_owed"), json!([null]));
    assert_eq!(site.drained(), "");

    site.deploy(json!(["a.sh", "b.sh"].map(|name| shell(name, "touch $BOOTPACK_REBOOT_FILE"))));
    site.start_rollout("--reboot --nodes n2");
    for _ in 0..2 {
        await_reboot(&mut site.nodes[1]);
        site.nodes[1].boot();
    }
    assert_eq!(column(&site.finish_rollout("0"), "reboots"), json!([2]));
    assert_eq!(site.drained(), "");
}

#[track_caller]
fn await_reboot(node: &mut Container) {
    eventually("the node has gone down", || !node.is_on());
}
