//! Whole boots of trivial runners.

use serde_json::{Value, json};

use crate::lab::{CURL, Contender, FORGET_BOOTPACK, Lab, STORE, header, in_turns, row};

pub fn scripts(count: usize) -> Vec<(String, String)> {
    (1..=count).map(|n| (format!("{n:04}.sh"), format!("#!/bin/bash\necho runner {n}\n"))).collect()
}

pub fn spec(scripts: &[(String, String)]) -> Value {
    let runner =
        |(name, text): &(_, _)| json!({"type": "shell", "destination": name, "content": text});
    json!({"runners": Value::from_iter(scripts.iter().map(runner))})
}

/// The least that any tool must do. Its scripts are on the disk already.
fn floor(lab: &Lab, scripts: &[(String, String)]) -> Contender {
    let job =
        "get floor /var/tmp/floor; sha256sum /var/tmp/floor; for s in /opt/scripts/*; do $s; done";
    let floor = lab.contender(&format!("set -e{CURL}{job}"), "rm -f /var/tmp/floor");
    scripts
        .iter()
        .for_each(|(name, text)| floor.machine.write(&format!("/opt/scripts/{name}"), text));
    floor.machine.sh("chmod +x /opt/scripts/*").success();
    floor
}

pub fn run() {
    let lab = Lab::new();
    lab.cloud.put(&format!("{STORE}/floor"), vec![1; 3_000_000]);
    let scripts = scripts(10);
    let proof = "runner 10";
    let floor = floor(&lab, &scripts);
    let cold = lab.bootpack(&spec(&scripts), FORGET_BOOTPACK);
    let warm = lab.bootpack(&spec(&scripts), "rm -rf /run/bootpack");
    warm.sample(proof);
    lab.limit_the_network();
    let [first, second, floor] =
        in_turns(31, [&|| cold.sample(proof), &|| warm.sample(proof), &|| floor.sample(proof)]);
    header(&["Boot of 10 scripts", "bootpack", "Floor", "Ratio (spread)", "Storage requests"]);
    for (name, ours, contender) in [("Cold", first, &cold), ("Second", second, &warm)] {
        let (requests, _) = lab.traffic(contender);
        row(&[name, &ours.time(), &floor.time(), &ours.over(&floor), &requests.to_string()]);
    }
}
