//! One large `data` runner.

use std::env;
use std::fs::File;
use std::io::Write;

use bootpack_tests::cloud::{Effect, Fault};
use nix::sys::statvfs::statvfs;
use serde_json::{Value, json};

use crate::lab::{CURL, Contender, FORGET_BOOTPACK, Lab, RATE, STORE, header, in_turns, row};

/// Writes a file of random bytes in the author's folder, and returns a spec that carries it.
pub fn data_spec(lab: &Lab, mebibytes: usize) -> Value {
    let (mut file, mut piece) = (File::create(lab.author.path("data")).unwrap(), vec![0; 1 << 20]);
    for _ in 0..mebibytes {
        fastrand::fill(&mut piece);
        file.write_all(&piece).unwrap();
    }
    json!({"runners": [{"type": "data", "destination": "/var/tmp/data", "source": "data"}]})
}

fn ours(lab: &Lab, mebibytes: usize) -> Contender {
    lab.bootpack(&data_spec(lab, mebibytes), &format!("{FORGET_BOOTPACK} /var/tmp/data"))
}

fn footprint(name: &str, contender: &Contender) {
    let (memory, written) = contender.footprint();
    row(&[name, &memory, &written]);
}

pub fn run() {
    let lab = Lab::new();
    let bootpack = ours(&lab, 1024);
    lab.cloud.put_file(&format!("{STORE}/data"), &lab.author.path("data"));
    let curl = format!("set -e{CURL}get data /var/tmp/data; sync /var/tmp/data");
    let curl = lab.contender(&curl, "rm -f /var/tmp/data");

    header(&["1 GiB data runner", "bootpack, verified", "`curl -o` and `sync`", "Ratio (spread)"]);
    for (name, rounds, limit) in [("Unthrottled", 5, None), ("50 MB/s a connection", 1, Some(RATE))]
    {
        limit.into_iter().for_each(|rate| lab.cloud.inject(Fault::new(Effect::Throttle(rate))));
        let [ours, plain] = in_turns(rounds, [&|| bootpack.sample(""), &|| curl.sample("")]);
        row(&[name, &ours.time(), &plain.time(), &ours.over(&plain)]);
    }
    lab.cloud.clear_faults();

    header(&["Data runner", "Peak memory", "Written to disk"]);
    footprint("1 GiB", &bootpack);
    // The author, the bucket and the machine each hold a copy.
    let disk = statvfs(&env::temp_dir()).unwrap();
    if disk.blocks_available() * disk.fragment_size() < 32 << 30 {
        return row(&["10 GiB", "skipped: it needs 32 GiB of disk", ""]);
    }
    let larger = ours(&lab, 10 << 10);
    std::fs::remove_file(lab.author.path("data")).unwrap();
    footprint("10 GiB", &larger);
}
