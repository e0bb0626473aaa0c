//! An author, a fake cloud and a VM in it, with the helpers that these tests share.

use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use bootpack_bundle::Digest;
use bootpack_bundle::report::{Outcome, Report, Status};
use bootpack_tests::cloud::{Cloud, Logged, Service};
pub use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Author, Finished, Machine, author};
use serde_json::{Value, json};

pub struct Site {
    pub cloud: Cloud,
    pub author: Author,
    pub machine: Machine,
}

impl Site {
    pub fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        Self { author: author!(cloud.author_env()), machine: Machine::start(cloud.vm_env()), cloud }
    }

    pub fn publish(&self, runners: &[Value]) -> String {
        self.publish_spec(&json!({ "runners": runners }), &[])
    }

    pub fn publish_spec(&self, spec: &Value, args: &[&str]) -> String {
        let stub =
            self.author.publish(&spec.to_string(), &[&["--store", "gs://site"], args].concat());
        self.cloud.clear_requests();
        stub
    }

    pub fn boot(&self, runners: &[Value]) -> Finished {
        self.machine.boot(&self.publish(runners))
    }

    pub fn start(&self, stub: &str) -> Child {
        self.machine
            .stub_command(stub)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// A data runner whose bytes are stored as a blob, and that blob's URL.
    pub fn blob(&self, destination: &str, bytes: &[u8]) -> (Value, String) {
        let digest = Digest::of(bytes);
        self.author.write(&digest.to_string(), bytes);
        let runner =
            json!({"type": "data", "destination": destination, "source": digest.to_string()});
        (runner, format!("gs://site/default/default/blobs/{digest}"))
    }

    /// The storage requests for one object.
    pub fn requests_for(&self, url: &str) -> Vec<Logged> {
        let name = url.rsplit('/').next().unwrap();
        self.cloud.requests_to(Service::Storage).into_iter().filter(|r| r.mentions(name)).collect()
    }

    pub fn vm(&self, args: &str) -> Finished {
        self.machine.sh(&format!("bootpack-vm {args}"))
    }

    /// Leaves the stub in /run/stub.
    pub fn update(&self, stub: &str, flags: &str) -> Finished {
        self.machine.write("/run/stub", stub);
        self.vm(&format!("update --stub /run/stub {flags}"))
    }

    pub fn status(&self) -> Status {
        serde_json::from_value(self.vm("status --json").json()).unwrap()
    }

    /// What the VM's guest attributes hold.
    pub fn reports(&self) -> Vec<Report> {
        let values = self.cloud.vm().edit(|vm| vm.guest_attributes.clone()).into_values();
        values.map(|value| serde_json::from_str(&value).unwrap()).collect()
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.status().runs[0].steps.iter().map(|step| step.outcome).collect()
    }

    /// The names that [`tracer`]s have left since the last call.
    pub fn trace(&self) -> String {
        self.machine
            .sh("cat /var/trace 2>/dev/null | xargs; rm -f /var/trace")
            .stdout
            .trim()
            .to_owned()
    }

    pub fn await_file(&self, path: &str) {
        eventually(path, || self.machine.exists(path));
    }

    /// Whether a process with exactly this command line is alive.
    pub fn is_running(&self, command: &str) -> bool {
        self.machine.sh(&format!("pgrep -xf '{command}'")).code == Some(0)
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "still waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn finish(child: Child) -> Finished {
    child.wait_with_output().unwrap().into()
}

/// A script that leaves its name in the trace.
pub fn tracer(name: &str) -> Value {
    shell(name, &format!("echo {name} >>/var/trace"))
}

/// A script that notes its executor's process number in /run/executor, then waits for /run/go.
pub fn gate(name: &str) -> Value {
    let wait = "until [ -e /run/go ]; do sleep 0.02; done";
    shell(
        name,
        &format!(
            "echo $PPID >/run/pid; mv /run/pid /run/executor; {wait}; echo {name} >>/var/trace"
        ),
    )
}

pub fn with(mut runner: Value, keys: Value) -> Value {
    runner.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    runner
}

pub fn playbook(tasks: &[&str]) -> Value {
    let content = format!("- hosts: localhost\n  tasks:\n  - {}\n", tasks.join("\n  - "));
    json!({"type": "ansible-local", "destination": "site.yml", "content": content})
}

/// A bundle of one compiled playbook.
pub fn publish_tasks(site: &Site, tasks: Value, prunes: bool) -> String {
    let content = json!([{"hosts": "localhost", "tasks": tasks}]).to_string();
    let runner = json!({"type": "ansible-local", "destination": "a.yml", "content": content});
    let spec = json!({"compile_playbooks": true, "prune_removed": prunes, "runners": [runner]});
    site.publish_spec(&spec, &[])
}

pub fn absent(path: &str) -> Value {
    json!({"type": "data", "destination": path, "state": "absent"})
}

pub fn once(runner: Value) -> Value {
    with(runner, json!({"run": "once"}))
}

/// Bytes that are not text, and differ all along.
pub fn noise(size: usize) -> Vec<u8> {
    let mut block = vec![0; 100_003];
    fastrand::Rng::with_seed(size as u64).fill(&mut block);
    let mut bytes = block.repeat(size.div_ceil(block.len()));
    bytes.truncate(size);
    bytes
}
