//! What `check` says of how each module gets its script.

use serde_json::Value;

use crate::{check, run_on};

const BLUEPRINT: &str = "blueprint_name: b
deployment_groups:
- group: g
  modules:
  - {id: ours, source: ./bootpack, settings: {bundle_stage: image}}
  - {id: theirs, source: modules/scripts/startup-script}
  - {id: spack, source: community/modules/scripts/spack-setup}
  - {id: build, source: community/modules/scripts/spack-execute, use: [spack]}
  - {id: outer, source: ./bootpack, use: [spack], settings: {runners: [$(build.spack_runner)]}}
  - {id: wraps, source: modules/compute/vm-instance, use: [ours, theirs]}
  - {id: own, source: modules/compute/vm-instance, use: [ours], settings: {startup_script: date}}
  - id: plain
    source: modules/compute/vm-instance
    settings: {metadata: {startup-script: $(ours.startup_script)}}
  - {id: nodes, source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset, use: [theirs]}
  - id: controller
    source: community/modules/scheduler/schedmd-slurm-gcp-v6-controller
    use: [nodes, outer]
    settings: {login_startup_script: $(ours.startup_script)}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [ours]}
";

fn deliveries(blueprint: &str) -> Vec<String> {
    let report = run_on("check", "b.yaml", blueprint, &["--json"]).success().json();
    let line =
        |it: &Value| format!("{} {} {} {}", it["from"], it["module"], it["route"], it["signed"]);
    report["deliveries"].as_array().unwrap().iter().map(|it| line(it).replace('"', "")).collect()
}

#[test]
fn each_receiver_has_its_route() {
    let expected = [
        "spack build wrapped false",
        "build outer direct false",
        "ours wraps wrapped true",
        "ours plain direct true",
        "theirs nodes slurm false",
        "outer controller slurm true",
        "ours controller slurm true",
        "ours image packer true",
    ];
    assert_eq!(deliveries(BLUEPRINT), expected);
    (check(BLUEPRINT).says("wrapped by the Toolkit at build (from spack), wraps (from ours)"))
        .says("root on the nodes")
        .says("makes the script of build, spack, theirs, so it has no signature");

    let with_local_copies = BLUEPRINT.replace("modules/compute/vm-", "./bootpack-modules/vm-");
    assert_eq!(deliveries(&with_local_copies)[2], "ours wraps direct true");

    let with_copy = format!("toolkit_modules_version: v1.95.0-bootpack-0.2.0-00\n{BLUEPRINT}");
    let signed = expected.map(|it| it.replace("wrapped", "direct").replace("false", "true"));
    assert_eq!(deliveries(&with_copy), signed);
}
