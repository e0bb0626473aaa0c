//! `bootpack wait`, `nodes` and `logs`, mostly over VMs whose reports the tests write.

mod deployment;
mod large;
mod logs;
mod nodes;
mod output;
mod states;

use std::process::{Child, Stdio};

use bootpack_bundle::BundleKey;
use bootpack_bundle::report::{NAMESPACE, attribute_name};
use bootpack_tests::cloud::{Cloud, Instance};
use bootpack_tests::{Author, Finished, author};
use serde_json::{Value, json};

const SPEC: &str = "
project_id: demo
deployment_name: hpc
gcs_bucket_path: gs://site
runners:
  - {type: shell, destination: mount.sh, content: echo one}
  - {type: shell, destination: gpu.sh, content: echo gpu, roles: [compute]}
";

/// A deployment whose bundle is published, with its stub in `stub.sh`.
struct Fleet {
    cloud: Cloud,
    author: Author,
    published: Value,
}

impl Fleet {
    fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let author = author!(cloud.author_env());
        let published: Value = author.publish(SPEC, &["--json"]).parse().unwrap();
        author.write("stub.sh", published["stub"].as_str().unwrap());
        Self { cloud, author, published }
    }

    /// A VM that is set up to report, and has not.
    fn add_vm(&self, name: &str) -> Instance {
        let vm = self.cloud.add_vm(name);
        vm.set_label("ghpc_deployment", "hpc");
        vm.set_attribute("startup-script", "#!/bin/bash");
        vm.enable_guest_attributes();
        vm
    }

    /// Writes a report of this boot and this bundle, but for `changes`.
    fn report(&self, vm: &Instance, state: &str, changes: Value) {
        let (id, started) = vm.edit(|vm| (vm.id, vm.started.as_millisecond()));
        let mut report = json!({
            "bundle": self.published["bundle"],
            "digest": self.published["digest"],
            "state": state,
            "instance_id": id.to_string(),
            "boot_id": "b",
            "booted_at_ms": started - 20_000,
            "started_at_ms": started - 5000,
            "duration_ms": 1200,
            "step_count": 1,
        });
        report.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let key: BundleKey = serde_json::from_value(report["bundle"].clone()).unwrap();
        let path = format!("{NAMESPACE}/{}", attribute_name(&key));
        vm.edit(|vm| vm.guest_attributes.insert(path, report.to_string()));
    }

    fn add_reporting_vm(&self, name: &str, state: &str, changes: Value) -> Instance {
        let vm = self.add_vm(name);
        self.report(&vm, state, changes);
        vm
    }

    fn look(&self, target: &str, flags: &[&str]) -> Finished {
        self.author.run(&[&["wait", target, "--timeout", "0"], flags].concat())
    }

    fn start_waiting(&self, flags: &[&str]) -> Child {
        let args = [&["wait", "stub.sh", "--interval", "20ms", "--timeout", "5m"], flags].concat();
        self.author.command(&args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

/// The names of the VMs in one state.
fn named<'a>(summary: &'a Value, state: &str) -> Vec<&'a str> {
    let nodes = summary["nodes"].as_array().unwrap().iter().filter(|node| node["state"] == state);
    nodes.map(|node| node["name"].as_str().unwrap()).collect()
}
