//! Whole boots of trivial runners.

use bootpack_tests::cloud::{Effect, Fault};
use serde_json::{Value, json};

use crate::lab::{
    CURL, Contender, DELAY, FORGET_BOOTPACK, Lab, RATE, STORE, header, in_turns, row,
};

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
    header(&["Boot of 10 scripts", "The bucket", "bootpack", "Floor", "Ratio (spread)"]);
    let limits = [
        ("answers at once", None),
        ("adds 20 ms", Some(Effect::Latency(DELAY))),
        ("also sends 50 MB/s", Some(Effect::Throttle(RATE))),
    ];
    for (network, limit) in limits {
        limit.into_iter().for_each(|effect| lab.cloud.inject(Fault::new(effect)));
        let [first, second, floor] =
            in_turns(31, [&|| cold.sample(proof), &|| warm.sample(proof), &|| floor.sample(proof)]);
        for (name, ours) in [("Cold", first), ("Second", second)] {
            row(&[name, network, &ours.time(), &floor.time(), &ours.over(&floor)]);
        }
    }
}
