//! `bootpack-vm rollout`, with real slurmctld, slurmd and munge.

mod cgroups;
mod cluster;
mod health;
mod interruptions;
mod page;
mod systemd;
mod toolkit;

use bootpack_tests::{Author, Finished, tools};
use cluster::{Cluster, column, eventually, finish};
use serde_json::json;

#[test]
fn nodes_are_updated_between_jobs_and_no_job_meets_an_update() {
    let Some(it) = Cluster::new() else { return };
    it.publish(2, "compute");
    let (running, suspended) = (it.start_job(1), it.start_job(2));
    it.sh(&format!("scontrol suspend {suspended}"));
    it.node(3).write("/run/stall", "");
    let rollout = it.start_rollout("--stub /compute-2.sh --max-nodes 3 --json");

    // The canary is the first node without a job, and nothing else is held until it has passed.
    it.await_update(3);
    assert_eq!(it.held(), "n3");
    let queued = it.submit(3);
    let reason = || it.sh(&format!("squeue -hj {queued} -o %r"));
    eventually("the scheduler has turned the job away", || reason().contains("ReqNodeNotAvail"));
    it.node(3).sh("rm /run/stall").success();
    assert_eq!(it.end_job(3, &queued), "compute-2 compute-2");

    eventually("only the nodes with jobs are left", || it.held() == "n1 n2");
    assert_eq!(it.versions(), ["compute-1", "compute-1", "compute-2", "compute-2"]);
    assert_eq!(it.end_job(1, &running), "compute-1 compute-1");
    it.sh(&format!("scontrol resume {suspended}"));
    assert_eq!(it.end_job(2, &suspended), "compute-1 compute-1");

    let result = finish(rollout).success().says("n1: waiting; for its jobs to end").json();
    assert_eq!(it.versions(), ["compute-2"; 4]);
    assert_eq!(result["counts"], json!({"powered_down": 1, "updated": 4}));
    assert_eq!(column(&result, "canary"), json!([false, false, false, true, false]));
    assert_eq!(it.drained(), "");
    it.assert_nothing_is_left();

    // Nothing has to be done a second time, and two nodes at a time make two more waves.
    let again = it.rollout("--stub /compute-2.sh --max-nodes 2 --json").success().json();
    assert_eq!(again["counts"], json!({"powered_down": 1, "unchanged": 4}));
    assert_eq!(column(&again, "wave"), json!([null, 1, 2, 2, 3]));
}

#[test]
fn a_bad_bundle_stops_at_the_canary_and_others_drains_are_left_alone() {
    let Some(it) = Cluster::new() else { return };
    it.publish(2, "compute");
    it.sh("scontrol update NodeName=n1 State=DRAIN Reason='bad fan'");
    (1..=4).for_each(|node| it.node(node).write("/run/broken", ""));
    let drained = "n1 bad fan\nn2 bootpack rollout: runner:setup.sh failed (script-failed)";
    for _ in 0..2 {
        let stopped = it.rollout("--stub /compute-2.sh --max-nodes 4 --max-failures 3").failure();
        (stopped.says("its canary, n2, failed [rollout-failed]").says("Not reached: n3, n4\n"))
            .says("Failed at runner:setup.sh, and drained: n2\n")
            .says("Skipped because it is IDLE+DRAIN: bad fan: n1\n");
        assert_eq!(it.drained(), drained);
        it.assert_nothing_is_left();
    }
    assert!(it.sh("cat /var/log/bootpack/rollout/n2.log").contains("the disk is on fire"));
    it.author.run(&["logs", "spec.yaml", "--store", "gs://site"]).says("  | the disk is on fire");

    // The canary passes and is back in service. Then the limit on failures stops the rollout.
    it.node(2).sh("rm /run/broken").success();
    let limited =
        it.rollout("--stub /compute-2.sh --json").failure().says("--max-failures 0").json();
    let states = json!(["powered_down", "skipped", "updated", "failed", "pending"]);
    assert_eq!(column(&limited, "state"), states);
    assert_eq!(it.drained(), drained.replace("n2", "n3"));

    // With room for failures it goes on. A reason that someone sets in mid-update stays too.
    it.node(4).write("/run/stall", "");
    it.node(3).sh("rm /run/broken").success();
    let rollout = it.start_rollout("--stub /compute-2.sh --max-failures 1 --json");
    it.await_update(4);
    it.sh("scontrol update NodeName=n4 State=DRAIN Reason=mine");
    it.node(4).sh("rm /run/stall").success();
    let states = json!(["powered_down", "skipped", "updated_earlier", "updated", "failed"]);
    assert_eq!(column(&finish(rollout).failure().json(), "state"), states);
    assert_eq!(it.drained(), "n1 bad fan\nn4 mine");
    assert_eq!(it.versions(), ["compute-1", "compute-2", "compute-2", "compute-1"]);
    it.assert_nothing_is_left();
}

#[test]
fn each_role_has_its_own_stub_and_canary_within_the_chosen_nodes() {
    let Some(it) = Cluster::with_roles(["compute", "compute", "gpu", "gpu"]) else { return };
    for (version, role) in [(2, "compute"), (2, "gpu"), (3, "compute"), (3, "gpu")] {
        it.publish(version, role);
    }
    it.controller.write("/wrapper.sh", "#!/bin/bash\necho hello\n");
    for (flags, refusal) in [
        ("--stub /gpu-2.sh --partition gpus", "Slurm has no partition gpus [no-such-node]"),
        ("--stub /gpu-2.sh --nodes n[4-5]", "Slurm has no node n5 [no-such-node]"),
        ("--stub /gpu-2.sh --nodes n1 --partition gpu", "selects no node"),
        ("--stub /gpu-2.sh --stub /gpu-3.sh", "a second stub for hpc/default@gpu"),
        ("--stub /wrapper.sh", "[unusable-stub]"),
        ("--stub /gpu-2.sh --nodes n1", "it runs hpc/default@compute, and no stub was given"),
    ] {
        it.rollout(flags).failure().says(refusal);
    }
    it.rollout("--stub /gpu-2.sh --nodes cloud1").success().says("Powered down, so left alone");

    let both = it.rollout("--stub /compute-2.sh --stub /gpu-2.sh --max-nodes 4 --json").success();
    assert_eq!(column(&both.json(), "canary"), json!([false, true, false, true, false]));
    assert_eq!(column(&both.json(), "wave"), json!([null, 1, 3, 2, 3]));
    assert_eq!(it.versions(), ["compute-2", "compute-2", "gpu-2", "gpu-2"]);

    // Jobs in an administrator's own maintenance reservation could start during an update.
    it.sh(
        "scontrol create reservation=repair nodes=n4 users=root start=now duration=10 flags=maint",
    );
    let rollout = "bootpack-vm rollout --stub /compute-3.sh --stub /gpu-3.sh --partition gpu";
    // A machine has no terminals of its own, so `script` runs outside it.
    let inside = it.controller.command(rollout);
    let words = inside.get_args().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ");
    let mut terminal = it.author.program("script");
    let shown = Finished::of(terminal.args(["-qec", &format!("nsenter {words}"), "/dev/null"]));
    (shown
        .success()
        .says("NODE  STATE")
        .says("n3    updating         as the canary")
        .says("\x1b[J"))
    .says("Skipped because it is in the maintenance reservation repair: n4");
    assert_eq!(it.versions(), ["compute-2", "compute-2", "gpu-3", "gpu-2"]);
    it.sh("scontrol delete reservation=repair");
    it.assert_nothing_is_left();
}

#[test]
fn a_node_of_the_first_release_is_updated_although_it_has_no_update_command() {
    let Some(program) = tools::earlier_release(tools::FIRST_RELEASE, "debug") else { return };
    let Some(it) = Cluster::new() else { return };
    let first = Author::new(program).with_env(it.cloud.author_env()).with_built_in_vm();
    let forget = "rm -r /var/lib/bootpack /run/bootpack /usr/{local/sbin,bin}/bootpack-vm";
    it.node(1).sh(forget).success();
    it.node(1).boot(&it.publish_as(&first, 2, "compute")).success();
    it.rollout("--stub /compute-2.sh --nodes n1").failure().says("too old to update");
    it.publish(3, "compute");
    it.rollout("--stub /compute-3.sh --nodes n1").success().says("1 node: 1 updated");
    assert_eq!((&*it.versions()[0], &*it.drained()), ("compute-3", ""));
}
