//! Updating a running node, and looking for drift on it.

use bootpack_tests::runner::data;
use bootpack_tests::{Author, ansible, tools};
use serde_json::{Value, json};

use crate::boot::{LATENCIES, scripts, set_latency, spec};
use crate::lab::{Contender, FORGET_BOOTPACK, Lab, STORE, header, medians, row, time};

const RUNNERS: usize = 1000;
/// Too large for the manifest, so that the changed file costs a request of its own.
const CHANGED_BYTES: usize = 100_000;
const UPDATED: &str = "runner:/etc/bench/changed (changed)";
const GO_BACK: &str =
    "bootpack-vm update --stub /opt/old >/dev/null 2>&1; rm -r /var/lib/bootpack/cache";

/// Each with its path.
fn files() -> impl Iterator<Item = (String, String)> {
    (1..=RUNNERS).map(|n| (format!("/etc/bench/{n:04}.conf"), format!("setting = {n}\n")))
}

fn publish(author: &Author, runners: Vec<Value>) -> String {
    author.publish(&json!({ "runners": runners }).to_string(), &["--store", STORE])
}

pub fn run() {
    let lab = Lab::new();
    drift(&lab);
}

/// Half of the runners are scripts, which an update must not run again.
fn updating(lab: &Lab, author: &Author) -> Contender {
    let version = |letter: &str| {
        let mut runners = spec(&scripts(RUNNERS / 2))["runners"].as_array().unwrap().clone();
        runners.extend(files().take(RUNNERS / 2 - 1).map(|(path, text)| data(&path, &text)));
        runners.push(data("/etc/bench/changed", &letter.repeat(CHANGED_BYTES)));
        publish(author, runners)
    };
    let update = lab.contender("bootpack-vm update --stub /opt/new", GO_BACK);
    update.machine.write("/opt/old", version("a"));
    update.machine.write("/opt/new", version("b"));
    update.machine.sh("bash /opt/old").success();
    update
}

pub fn against_the_last_release() {
    let lab = &Lab::new();
    let Some(program) = tools::earlier_release(tools::SECOND_RELEASE, "release") else { return };
    let last = Author::new(program).with_env(lab.cloud.author_env());
    let cold = |author: &Author| {
        lab.contender(
            &author.publish(&spec(&scripts(10)).to_string(), &["--store", STORE]),
            FORGET_BOOTPACK,
        )
    };
    let jobs = [
        ("Cold boot of 10 runners", "runner 10", cold(&lab.author), cold(&last)),
        (
            "Update of one file among 1,000 runners",
            UPDATED,
            updating(lab, &lab.author),
            updating(lab, &last),
        ),
    ];
    header(&["Job", "Added to each storage reply", "bootpack", "The last release", "Ratio"]);
    for (job, proof, ours, theirs) in jobs {
        for latency in LATENCIES {
            set_latency(lab, latency);
            let [ours, theirs] = medians(31, [&|| ours.sample(proof), &|| theirs.sample(proof)]);
            row(&[
                job,
                &format!("{latency} ms"),
                &time(ours),
                &time(theirs),
                &format!("{:.2}", ours / theirs),
            ]);
        }
    }
    set_latency(lab, 0);
}

/// Both look at the same files on the same machine, and must find the one that differs.
fn drift(lab: &Lab) {
    let program = tools::find("ansible-playbook").expect("setup.sh installs Ansible");
    let runner = |(path, text): (String, String)| json!({"type": "data", "destination": path, "content": text, "mode": "0644"});
    let task = |(path, text)| json!({"copy": {"dest": path, "content": text, "mode": "0644"}});
    let tasks = Value::from_iter(files().map(task));
    let node = lab.contender("! bootpack-vm drift", "");
    node.machine.boot(&publish(&lab.author, files().map(runner).collect())).success();
    node.machine.write("/etc/bench/0500.conf", "drifted");
    let ours = format!("{} in place, 1 different, 0 not checkable", RUNNERS - 1);
    let [ours] = medians(21, [&|| node.sample(&ours)]);

    let playbook = json!([{"hosts": "localhost", "gather_facts": false, "tasks": tasks}]);
    node.machine.write("/opt/site.yml", playbook.to_string());
    node.machine.sh(&ansible::recording_setup()).success();
    let check = format!(
        "LC_ALL=C.UTF-8 {program:?} --check --connection=local --inventory=localhost, /opt/site.yml \
         | grep -oE 'ok=[0-9]+ +changed=[0-9]+' | xargs"
    );
    node.machine.write("/opt/job", check);
    let theirs = node.sample(&format!("ok={RUNNERS} changed=1"));
    header(&["1,000 files, one of them changed", "ansible-playbook --check", "drift", "Faster by"]);
    row(&["", &time(theirs), &time(ours), &format!("{:.0} ×", theirs / ours)]);
}
