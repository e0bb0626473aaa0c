//! Checks in a rollout, and `health --drain` as Slurm's `HealthCheckProgram`.

use bootpack_tests::runner::data;
use serde_json::json;

use crate::cluster::{Cluster, eventually};

#[test]
fn a_failing_check_stops_a_rollout_and_has_slurm_drain_a_node_until_it_passes() {
    let Some(cluster) = Cluster::new() else { return };
    let mut program =
        data("/usr/local/sbin/node-health", "#!/bin/sh\nexec /usr/bin/bootpack-vm health --drain");
    program["mode"] = json!("0755");
    program["roles"] = json!("compute");
    let script = r#"[ ! -e /run/broken ] || { echo 'GPU "3" is lost'; exit 1; }"#;
    let check = json!({"type": "shell", "destination": "gpus", "run": "check", "content": script});
    let spec =
        json!({"deployment_name": "hpc", "runners": [check, program, data("/etc/version", "new")]});
    let stub =
        cluster.author.publish(&spec.to_string(), &["--store", "gs://site", "--role", "compute"]);
    cluster.controller.write("/checked.sh", &stub);

    cluster.node(1).write("/run/broken", "");
    cluster.rollout("--stub /checked.sh").failure().says("runner:gpus failed");
    assert_eq!(cluster.versions(), ["new", "compute-1", "compute-1", "compute-1"]);

    cluster.node(2).boot(&stub).success();
    let settings = "printf 'HealthCheckProgram=/usr/local/sbin/node-health\nHealthCheckInterval=2\n' >>/etc/slurm/slurm.conf";
    for number in 1..=4 {
        cluster.node(number).sh(settings).success();
    }
    cluster.sh(&format!("{settings}; scontrol reconfigure"));
    let reason = || cluster.sh("sinfo -hNp batch -n n2 -t drain -o %200E");
    cluster.node(2).write("/run/broken", "");
    eventually("the node is drained", || !reason().is_empty());
    assert_eq!(
        reason(),
        "bootpack health: runner:gpus: GPU '3' is lost (the script exited with code 1)"
    );
    cluster.node(2).sh("rm /run/broken").success();
    eventually("the drain is lifted", || cluster.sh("sinfo -hp batch -n n2 -o %t") == "idle");

    cluster.sh("scontrol update NodeName=n2 State=DRAIN Reason=fans");
    eventually("a check has seen that", || {
        cluster.node(2).sh("bootpack-vm health --drain").stdout.contains("for another reason")
    });
    assert_eq!(reason(), "fans");
}
