//! Updating a running node, and looking for drift on it.

use bootpack_tests::cloud::Service;
use bootpack_tests::runner::data;
use bootpack_tests::{ansible, tools};
use serde_json::{Value, json};

use crate::boot::{LATENCIES, scripts, set_latency, spec};
use crate::lab::{FORGET_BOOTPACK, Lab, STORE, header, medians, row, time};

const RUNNERS: usize = 1000;
/// Too large for the manifest, so that the changed file costs a request of its own.
const CHANGED_BYTES: usize = 100_000;

/// Each with its path.
fn files() -> impl Iterator<Item = (String, String)> {
    (1..=RUNNERS).map(|n| (format!("/etc/bench/{n:04}.conf"), format!("setting = {n}\n")))
}

fn publish(lab: &Lab, runners: Vec<Value>) -> String {
    lab.author.publish(&json!({ "runners": runners }).to_string(), &["--store", STORE])
}

pub fn run() {
    let lab = Lab::new();
    update(&lab);
    drift(&lab);
}

/// Half of the runners are scripts, which an update must not run again.
fn update(lab: &Lab) {
    let version = |letter: &str| {
        let mut runners = spec(&scripts(RUNNERS / 2))["runners"].as_array().unwrap().clone();
        runners.extend(files().take(RUNNERS / 2 - 1).map(|(path, text)| data(&path, &text)));
        runners.push(data("/etc/bench/changed", &letter.repeat(CHANGED_BYTES)));
        publish(lab, runners)
    };
    let reset = "bootpack-vm update --stub /opt/old >/dev/null 2>&1; rm -r /var/lib/bootpack/cache";
    let update = lab.contender("bootpack-vm update --stub /opt/new", reset);
    update.machine.write("/opt/old", version("a"));
    update.machine.write("/opt/new", version("b"));
    update.machine.sh("bash /opt/old").success();
    let cold = lab.bootpack(&spec(&scripts(10)), FORGET_BOOTPACK);

    let proof = "runner:/etc/bench/changed (changed)";
    header(&[
        "Added to each storage reply",
        "Update of one file among 1,000 runners",
        "Cold boot of 10 runners",
        "Storage requests",
    ]);
    for latency in LATENCIES {
        set_latency(lab, latency);
        let [ours, cold] = medians(21, [&|| update.sample(proof), &|| cold.sample("runner 10")]);
        update.machine.sh(reset).success();
        lab.cloud.clear_requests();
        update.machine.sh("bash /opt/job").success().says(proof);
        let requests = lab.cloud.requests_to(Service::Storage).len();
        row(&[&format!("{latency} ms"), &time(ours), &time(cold), &requests.to_string()]);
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
    node.machine.boot(&publish(lab, files().map(runner).collect())).success();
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
