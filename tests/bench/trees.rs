//! An archive of many files, beside `curl | tar` on the same archive.

use std::fmt::Write;

use bootpack_tests::Finished;
use serde_json::json;

use crate::lab::{CURL, FORGET_BOOTPACK, Lab, STORE, header, medians, row, time};

const TREE: &str = "/var/tmp/tree";

/// Text files of 100 bytes to 8 kB, fifty to a folder, in `tree.tgz`.
fn make_archive(lab: &Lab, files: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let mut text = String::new();
        for line in 0..random.usize(4..300) {
            writeln!(text, "setting_{line} = {}", random.u32(..)).unwrap();
        }
        lab.author.write(&format!("tree/{}/{}/{number}", number / 1000, number / 50), text);
    }
    let mut tar = lab.author.program("tar");
    Finished::of(tar.args(["czf", "tree.tgz", "--remove-files", "tree"])).success();
}

pub fn run() {
    header(&[
        "Files",
        "bootpack, verified",
        "`curl` into `tar`, and `sync`",
        "Ratio",
        "Storage requests",
        "Peak memory",
        "Second boot",
    ]);
    for files in [5000, 50_000] {
        let lab = Lab::new();
        make_archive(&lab, files);
        let runner = json!({"type": "data", "destination": TREE, "source": "tree.tgz", "unpack": true, "strip": 1});
        let mut ours =
            lab.bootpack(&json!({"runners": [runner]}), &format!("{FORGET_BOOTPACK} {TREE}"));
        lab.cloud.put_file(&format!("{STORE}/tree.tgz"), &lab.author.path("tree.tgz"));
        let plain =
            format!("set -eo pipefail{CURL}get tree.tgz - | tar xz -C /var/tmp; sync -f {TREE}");
        let plain = lab.contender(&plain, &format!("rm -rf {TREE}"));

        let [first, tar] = medians(7, [&|| ours.sample(""), &|| plain.sample("")]);
        ours.machine.sh(&format!("find {TREE} -type f | wc -l")).says(&format!("{files}\n"));
        let (requests, (memory, _)) = (lab.storage_requests(&ours), ours.footprint());
        ours.reset = "rm -rf /run/bootpack".to_owned();
        let [second] = medians(7, [&|| ours.sample("")]);
        let (ratio, requests) = (format!("{:.2}", first / tar), requests.to_string());
        let files = files.to_string();
        row(&[&files, &time(first), &time(tar), &ratio, &requests, &memory, &time(second)]);
    }
}
