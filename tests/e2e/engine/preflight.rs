use serde_json::json;

use crate::site::*;

#[test]
fn a_machine_that_does_not_match_runs_nothing_and_says_all_that_differs() {
    let site = Site::new();
    site.machine.write("/etc/os-release", "ID=\"rocky\"\nVERSION_ID=\"9.4\"\n");
    let spec = json!({
        "base": ["rocky@8", "ubuntu"],
        "constraints": "cores=4096 mem=65536G gpus=64 local-ssds=2",
        "runners": [tracer("a")],
    });
    (site.machine.boot(&site.publish_spec(&spec, &[])).failure())
        .says("wanted base rocky@8 or ubuntu, found rocky@9.4")
        .says("wanted cores=4096, found ")
        .says("wanted mem=65536G, found ")
        .says("wanted gpus=64, found ")
        .says("wanted local-ssds=2, found 0");
    assert_eq!(site.trace(), "");
    site.vm("status").failure().says("does not suit the bundle");

    site.machine.write("/etc/os-release", "ID=rocky\nVERSION_ID=8.10\n");
    site.machine.boot(&site.publish_spec(&spec, &["--stage", "image"])).success();
    assert_eq!(site.trace(), "a", "an image is built on any size of machine");
}

#[test]
fn a_machine_of_the_nominal_size_matches() {
    let site = Site::new();
    let kib: u64 =
        site.machine.sh("awk '/MemTotal/ {print $2}' /proc/meminfo").stdout.trim().parse().unwrap();
    let nominal = (kib >> 10) * 103 / 100;
    let constraints = format!("arch={} cores=1 mem={nominal}M", std::env::consts::ARCH);
    site.machine.boot(&site.publish_spec(&json!({"constraints": constraints}), &[])).success();
}
