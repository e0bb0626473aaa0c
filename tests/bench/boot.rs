//! Whole boots of trivial runners.

use std::time::Duration;

use bootpack_tests::cloud::{Effect, Fault};
use serde_json::{Value, json};

use crate::lab::{CURL, Contender, FORGET_BOOTPACK, Lab, STORE, header, medians, row, time};
use crate::rivals;

pub const LATENCIES: [u64; 2] = [0, 20];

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

pub fn set_latency(lab: &Lab, ms: u64) {
    lab.cloud.clear_faults();
    if ms > 0 {
        lab.cloud.inject(Fault::new(Effect::Latency(Duration::from_millis(ms))));
    }
}

pub fn run(with_rivals: bool) {
    let lab = Lab::new();
    lab.cloud.put(&format!("{STORE}/floor"), vec![1; 3_000_000]);
    header(&[
        "Boot",
        "Added to each storage reply",
        "bootpack",
        "Floor",
        "Ratio",
        "Storage requests",
    ]);
    for (count, rounds) in [(10, 31), (1000, 31)] {
        let (scripts, proof) = (scripts(count), format!("runner {count}"));
        let floor = floor(&lab, &scripts);
        let cold = lab.bootpack(&spec(&scripts), FORGET_BOOTPACK);
        let warm = lab.bootpack(&spec(&scripts), "rm -rf /run/bootpack");
        warm.sample(&proof);
        for latency in LATENCIES {
            set_latency(&lab, latency);
            let [first, second, floor] = medians(
                rounds,
                [&|| cold.sample(&proof), &|| warm.sample(&proof), &|| floor.sample(&proof)],
            );
            for (name, ours, contender) in [("Cold", first, &cold), ("Second", second, &warm)] {
                let (name, ratio) =
                    (format!("{name}, {count} runners"), format!("{:.2}", ours / floor));
                let requests = lab.storage_requests(contender).to_string();
                row(&[
                    &name,
                    &format!("{latency} ms"),
                    &time(ours),
                    &time(floor),
                    &ratio,
                    &requests,
                ]);
            }
        }
        set_latency(&lab, 0);
    }
    prefetching(&lab);
    if with_rivals {
        against_rivals(&lab);
    }
}

/// If each blob were fetched only when its step starts, each would add the latency once more.
fn prefetching(lab: &Lab) {
    let slow = |padding: usize| {
        let pad = |(name, text)| (name, format!("{text}sleep 0.05\n{}", "#".repeat(padding)));
        lab.bootpack(&spec(&Vec::from_iter(scripts(10).into_iter().map(pad))), FORGET_BOOTPACK)
    };
    let (inline, blobs) = (slow(0), slow(100_000));
    set_latency(lab, 20);
    let [inline, blobs] =
        medians(5, [&|| inline.sample("runner 10"), &|| blobs.sample("runner 10")]);
    set_latency(lab, 0);
    header(&["10 runners of 50 ms each, 20 ms added to each reply", "Time"]);
    row(&["In the manifest", &time(inline)]);
    row(&["As 10 blobs of 100 kB", &time(blobs)]);
}

fn against_rivals(lab: &Lab) {
    let (scripts, proof) = (scripts(10), "runner 10");
    let ours = lab.bootpack(&spec(&scripts), FORGET_BOOTPACK);
    header(&[
        "Cold boot, 10 runners",
        "Added to each storage reply",
        "Its time",
        "bootpack",
        "bootpack is faster by",
    ]);
    for (name, rounds, rival) in [
        ("Ignition", 101, rivals::ignition(lab, &scripts)),
        ("cloud-init", 5, rivals::cloud_init(lab, &scripts)),
        ("The Toolkit's way", 1, rivals::toolkit(lab, &scripts)),
    ] {
        rival.sample(proof);
        for latency in LATENCIES {
            set_latency(lab, latency);
            let [theirs, ours] = medians(rounds, [&|| rival.sample(proof), &|| ours.sample(proof)]);
            row(&[
                name,
                &format!("{latency} ms"),
                &time(theirs),
                &time(ours),
                &format!("{:.2} ×", theirs / ours),
            ]);
        }
        set_latency(lab, 0);
    }
}
