//! Looking for drift on a running node.

use bootpack_tests::{ansible, tools};
use serde_json::{Value, json};

use crate::lab::{Lab, STORE, header, in_turns, row, time};

const RUNNERS: usize = 100;

/// Each with its path.
fn files() -> impl Iterator<Item = (String, String)> {
    (1..=RUNNERS).map(|n| (format!("/etc/bench/{n:04}.conf"), format!("setting = {n}\n")))
}

/// Both look at the same files on the same machine, and must find the one that differs.
pub fn run() {
    let lab = Lab::new();
    let program = tools::find("ansible-playbook").expect("setup.sh installs Ansible");
    let runner = |(path, text): (String, String)| json!({"type": "data", "destination": path, "content": text, "mode": "0644"});
    let task = |(path, text)| json!({"copy": {"dest": path, "content": text, "mode": "0644"}});
    let tasks = Value::from_iter(files().map(task));
    let node = lab.contender("! bootpack-vm drift", "");
    let spec = json!({"runners": Value::from_iter(files().map(runner))});
    node.machine.boot(&lab.author.publish(&spec.to_string(), &["--store", STORE])).success();
    node.machine.write("/etc/bench/0050.conf", "drifted");
    let ours = format!("{} in place, 1 different, 0 not checkable", RUNNERS - 1);
    let ours = in_turns(21, [&|| node.sample(&ours)])[0].median();

    let playbook = json!([{"hosts": "localhost", "gather_facts": false, "tasks": tasks}]);
    node.machine.write("/opt/site.yml", playbook.to_string());
    node.machine.sh(&ansible::recording_setup()).success();
    let check = format!(
        "LC_ALL=C.UTF-8 {program:?} --check --connection=local --inventory=localhost, /opt/site.yml \
         | grep -oE 'ok=[0-9]+ +changed=[0-9]+' | xargs"
    );
    node.machine.write("/opt/job", check);
    let theirs = node.sample(&format!("ok={RUNNERS} changed=1"));
    header(&["100 files, one of them changed", "ansible-playbook --check", "drift", "Faster by"]);
    row(&["", &time(theirs), &time(ours), &format!("{:.0} ×", theirs / ours)]);
}
