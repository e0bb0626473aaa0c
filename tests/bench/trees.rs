//! Real software from a `tar.zst`, beside `curl` into `tar`, and a tree of very many files.

use std::fs;

use bootpack_tests::{Finished, tools};
use serde_json::{Value, json};

use crate::lab::{CURL, FORGET_BOOTPACK, Lab, STORE, header, in_turns, row, size, time};

const TREE: &str = "/var/tmp/tree";
const ROUNDS: usize = 5;
/// Of address space, in KiB.
const CAP: usize = 512 << 10;

/// The names that `setup.sh` gives the archives.
const ARCHIVES: [&str; 2] = ["python", "rust"];

/// `version` goes into a file beside the tree, which an update then changes.
fn spec(archive: &str, version: &str) -> Value {
    json!({"runners": [
        {"type": "data", "destination": TREE, "source": archive, "unpack": true},
        {"type": "data", "destination": "/var/tmp/version", "content": version},
    ]})
}

pub fn run() {
    let columns = ARCHIVES.map(|name| {
        let lab = Lab::new();
        let archive = tools::cache().join(format!("bench/trees/{name}.tar.zst"));
        let archive = archive.to_str().unwrap();
        [on_the_authors_machine(&lab, archive), on_a_node(&lab, archive)].concat()
    });
    header(&[&["Measure"][..], &ARCHIVES].concat());
    for ((label, python), (_, rust)) in columns[0].iter().zip(&columns[1]) {
        row(&[label, python, rust]);
    }
}

fn on_the_authors_machine(lab: &Lab, archive: &str) -> Vec<(&'static str, String)> {
    lab.author.write("spec.json", spec(archive, "1").to_string());
    let first_plan = || {
        let _ = fs::remove_dir_all(lab.author.path(".cache"));
        lab.cost(&["plan", "spec.json"]).seconds
    };
    let list = || lab.cost_of("tar", &["--zstd", "-tf", archive]).seconds;
    let [plan, listing] = in_turns(ROUNDS, [&first_plan, &list]);
    let files = lab.cost_of("tar", &["--zstd", "-tf", archive]).output.lines().count();
    let publish = lab.cost(&["publish", "spec.json", "--store", STORE]);
    let again = lab.cost(&["publish", "spec.json", "--store", STORE]);
    lab.author.write("stub.sh", &publish.output);
    let inspect = |flags: &[&str]| {
        let cost = lab.cost(&[&["inspect", "stub.sh"], flags].concat());
        let printed = size(cost.output.len() as u64);
        format!("{printed} in {} and {} MiB", time(cost.seconds), cost.mebibytes)
    };
    vec![
        ("The archive", format!("{files} entries, {}", size(fs::metadata(archive).unwrap().len()))),
        ("First `plan`", plan.time()),
        ("÷ `tar --list`", plan.over(&listing)),
        (
            "First `publish`, and the next",
            [publish, again].map(|cost| time(cost.seconds)).join(", "),
        ),
        ("`inspect`", inspect(&[])),
        ("`inspect --html`", inspect(&["--html"])),
    ]
}

fn on_a_node(lab: &Lab, archive: &str) -> Vec<(&'static str, String)> {
    let publish =
        |version| lab.author.publish(&spec(archive, version).to_string(), &["--store", STORE]);
    let ours = lab.contender(&publish("1"), &format!("{FORGET_BOOTPACK} {TREE}"));
    ours.machine.write("/opt/new", publish("2"));
    lab.cloud.put_file(&format!("{STORE}/tree"), archive.as_ref());
    let plain = format!("set -eo pipefail{CURL}get tree - | tar --zstd -xC {TREE}; sync -f {TREE}");
    let plain = lab.contender(&plain, &format!("rm -rf {TREE}; mkdir {TREE}"));

    let (requests, bytes) = lab.traffic(&ours);
    let (memory, _) = ours.footprint();
    let [unlimited, tar_unlimited] = in_turns(ROUNDS, [&|| ours.sample(""), &|| plain.sample("")]);
    lab.limit_the_network();
    let [first, second, update, drift, tar] = in_turns(
        ROUNDS,
        [
            &|| ours.sample(""),
            &|| ours.time("rm -rf /run/bootpack", "bash /opt/job", ""),
            &|| ours.time("", "bootpack-vm update --stub /opt/new", "version (changed)"),
            &|| ours.time("", "bootpack-vm drift", "0 not checkable"),
            &|| plain.sample(""),
        ],
    );
    let contents = format!("cd {TREE}; find . -type f -exec cksum {{}} + | sort");
    assert_eq!(ours.machine.sh(&contents).stdout, plain.machine.sh(&contents).success().stdout);
    let share = bytes as f64 / fs::metadata(archive).unwrap().len() as f64;
    vec![
        ("Bytes that a node reads ÷ the archive's", format!("{share:.2}, in {requests} requests")),
        ("First boot", format!("{} in {memory}", first.time())),
        ("÷ `curl` into `tar --zstd`", first.over(&tar)),
        ("The same with no delay or limit", unlimited.over(&tar_unlimited)),
        ("Second boot ÷ the first", second.over(&first)),
        ("Update of another file ÷ the first boot", update.over(&first)),
        ("`drift` ÷ the first boot", drift.over(&first)),
    ]
}

/// Each command runs under the cap, and the benchmark fails if one does.
pub fn many_files() {
    let lab = Lab::new();
    let make = r#"
import io, tarfile
for version in "12":
    with tarfile.open(f"{version}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for number in range(500_000):
            content = f"{number} {version if number == 7 else ''}".encode()
            entry = tarfile.TarInfo(f"lib/site-packages/package_{number // 20}/module_{number}.py")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
            archive.members.clear()
"#;
    Finished::of(lab.author.program("python3").args(["-c", make])).success();
    let [old, new] = ["1", "2"].map(|version| {
        let mut spec = spec(&format!("{version}.tar"), version);
        spec["prune_removed"] = true.into();
        let stub = lab.author.publish(&spec.to_string(), &["--store", STORE]);
        lab.author.write(&format!("{version}.sh"), &stub);
        stub
    });
    header(&["500,000 files, under a cap of 512 MiB", "Time", "Peak memory"]);
    let capped = format!("ulimit -v {CAP}; exec \"$0\" \"$@\"");
    let diff = ["-c", &capped, env!("CARGO_BIN_EXE_bootpack"), "diff", "1.sh", "2.sh"];
    let diff = lab.cost_of("bash", &diff);
    assert!(diff.output.contains("module_7.py"), "{}", diff.output);
    row(&["`diff` of one changed file", &time(diff.seconds), &format!("{} MiB", diff.mebibytes)]);

    let node = lab.contender(&old, "");
    node.machine.write("/opt/new", new);
    let without_tree = json!({"prune_removed": true, "runners": []}).to_string();
    node.machine.write("/opt/empty", lab.author.publish(&without_tree, &["--store", STORE]));
    for (name, command) in [
        ("First boot, with `prune_removed`", "bash /opt/job"),
        ("Update of that file", "bootpack-vm update --stub /opt/new"),
        ("Update that prunes them all", "bootpack-vm update --stub /opt/empty"),
    ] {
        let measured = format!("(ulimit -v {CAP}; /usr/bin/time -f %M -o /opt/memory {command})");
        let seconds = node.time("", &measured, "");
        let kibibytes: u64 = node.machine.read("/opt/memory").trim().parse().unwrap();
        row(&[name, &time(seconds), &format!("{} MiB", kibibytes >> 10)]);
    }
}
