//! Rollouts that are stopped or killed, and controllers and nodes that go away.

use serde_json::json;

use crate::cluster::{Cluster, column, eventually, finish};

#[test]
fn however_it_is_stopped_it_leaves_no_node_held_and_goes_on_when_run_again() {
    let Some(it) = Cluster::new() else { return };
    it.publish(2, "compute");
    let job = it.start_job(4);
    let flags = "--stub /compute-2.sh --max-nodes 2 --max-failures 1 --json";

    // Ctrl-C: the waiting node is released at once, and the update that has begun finishes.
    it.node(3).write("/run/stall", "");
    let rollout = it.start_rollout(&format!("{flags} --nodes n1,n3,n4"));
    it.await_update(3);
    assert_eq!(it.held(), "n3 n4");
    it.sh("pkill -INT -x bootpack-vm");
    eventually("only the node in mid-update is held", || it.held() == "n3");
    it.node(3).sh("rm /run/stall").success();
    let result = finish(rollout).failure().says("[interrupted]").json();
    assert_eq!(column(&result, "state"), json!(["updated", "updated", "pending"]));
    it.assert_nothing_is_left();

    // SIGKILL: the worker still drains the node whose update then fails.
    it.node(2).sh("touch /run/stall /run/broken").success();
    let rollout = it.start_rollout(flags);
    it.await_update(2);
    it.sh("pkill -KILL -x bootpack-vm");
    eventually("only the node in mid-update is held", || it.held() == "n2");
    it.node(2).sh("rm /run/stall").success();
    assert_eq!(finish(rollout).code, None);
    eventually("the worker has ended", || it.controller.sh("pgrep bootpack").code == Some(1));
    assert!(it.drained().starts_with("n2 bootpack rollout: runner:setup.sh failed"));
    it.assert_nothing_is_left();

    // SIGKILL for every process: the update goes on under its hold, and each hold has an end.
    it.node(2).sh("touch /run/stall; rm /run/broken").success();
    let mut rollout = it.start_rollout(&format!("{flags} --timeout 10m"));
    it.await_update(2);
    it.sh("pkill -STOP '^(bootpack|srun)' && pkill -KILL '^(bootpack|srun)'");
    // nsenter stops itself when its child is stopped.
    rollout.kill().unwrap();
    drop(finish(rollout));
    let ends = it.sh(r"SLURM_TIME_FORMAT=%s scontrol -o show reservations |
        sed 's/.*EndTime=\([0-9]*\).* Nodes=\([^ ]*\).*/\2 \1/' | sort |
        while read -r node end; do echo $((end - EPOCHSECONDS)); done");
    let left: Vec<u64> = ends.lines().map(|seconds| seconds.parse().unwrap()).collect();
    assert!(matches!(left[..], [601..=780, ..=120]), "{left:?}");
    it.node(2).sh("rm /run/stall").success();

    // The nodes that are done have jobs again, and the rollout does not wait for those.
    it.start_job(1);
    assert_eq!(it.end_job(4, &job), "compute-1 compute-1");
    let result = it.rollout(flags).success().json();
    assert_eq!(result["counts"]["updated_earlier"], 2);
    assert_eq!(it.versions(), ["compute-2"; 4]);
    assert_eq!(it.drained(), "");
    it.assert_nothing_is_left();
}

#[test]
fn it_outlasts_a_restart_of_the_controller_and_nodes_that_power_down_or_hang() {
    let Some(it) = Cluster::new() else { return };
    it.publish(2, "compute");
    (1..=3).for_each(|node| it.node(node).write("/run/stall", ""));
    let rollout = it.start_rollout("--stub /compute-2.sh --nodes n[1-2] --json");

    // The canary is powered down in mid-update, so the next node takes its place.
    it.await_update(1);
    it.sh("scontrol update NodeName=n1 State=POWER_DOWN");
    it.await_update(2);

    // The controller comes back without the reservation, as after a crash, and gets it again.
    it.sh("pkill -x slurmctld; while pgrep -x slurmctld; do sleep 0.1; done");
    it.sh("rm /var/spool/slurm/resv_state* && slurmctld -i");
    eventually("the hold is back", || it.held() == "n2");
    it.node(2).sh("rm /run/stall").success();
    let result = finish(rollout).success().json();
    assert_eq!(column(&result, "state"), json!(["powered_down", "updated"]));
    assert_eq!(column(&result, "canary"), json!([false, true]));
    assert_eq!((it.drained(), it.sh("cat /var/log/power")), (String::new(), "suspend n1".into()));

    it.rollout("--stub /compute-2.sh --nodes n3 --timeout 5s").failure().says("ran past --timeout");
    assert_eq!(it.drained(), "n3 bootpack rollout: runner:setup.sh failed (timed-out)");
    assert_eq!(it.held(), "");
    it.node(3).sh("pgrep bootpack").failure();
}
