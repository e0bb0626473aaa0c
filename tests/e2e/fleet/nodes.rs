//! `bootpack nodes`.

use serde_json::{Value, json};

use crate::{Fleet, SPEC};

#[test]
fn each_vm_is_compared_with_the_last_bundle_of_its_own_role() {
    let fleet = Fleet::new();
    let publish = |spec: &str, flags: &[&str]| {
        let published: Value =
            fleet.author.publish(spec, &[&["--json"], flags].concat()).parse().unwrap();
        json!({"bundle": published["bundle"], "digest": published["digest"]})
    };
    fleet.author.run(&["nodes", "stub.sh"]).success().says("label ghpc_deployment=hpc");
    let old = publish(SPEC, &["--role", "compute"]);
    let mut new = publish(&SPEC.replace("echo gpu", "echo newer"), &["--role", "compute"]);
    fleet.add_reporting_vm("a-plain", "succeeded", json!({}));
    let behind = fleet.add_reporting_vm("b-behind", "succeeded", old.clone());
    // Slurm runs no start-up script after a restart, so the report from before it still holds.
    behind.edit(|vm| vm.started += jiff::SignedDuration::from_hours(1));
    new["step"] = "runner:gpu.sh".into();
    new["started_at_ms"] = (jiff::Timestamp::now().as_millisecond() - 3 * 86_400_000).into();
    fleet.add_reporting_vm("c-new", "failed", new.clone());
    fleet.add_vm("d-off").set_attribute("enable-guest-attributes", "FALSE");
    fleet.add_reporting_vm("e-clone", "succeeded", json!({"instance_id": "1"}));

    let listed = fleet.author.run(&["nodes", "gs://site/hpc/default", "--json"]).success().json();
    let column = |name: &str| -> Value {
        listed["nodes"].as_array().unwrap().iter().map(|node| node[name].clone()).collect()
    };
    assert_eq!(column("latest"), json!([true, false, true, null, null]));
    assert_eq!(column("role"), json!([null, "compute", "compute", null, null]));
    assert_eq!(column("state"), json!(["succeeded", "succeeded", "failed", "silent", "silent"]));
    assert_eq!(column("digest")[1], old["digest"]);

    // The spec has gone back to the older steps, which publishing again does not make the latest.
    fleet.author.write("spec.yaml", SPEC);
    let table = fleet.author.run(&["nodes", "spec.yaml"]).success();
    let digest = &new["digest"].as_str().unwrap()[..12];
    let row =
        format!("c-new     {digest}  compute  failed     3 d  yes     no      runner:gpu.sh\n");
    let table = table.says(&row).says("no      yes\n").says("guest attributes are off");
    table.says("5 VMs of hpc/default: 2 on the bundle published last, 1 on another, 2 silent");
    fleet.author.run(&["nodes", "stub.sh", "--instance", "gone"]).success().says("no such VM");
}
