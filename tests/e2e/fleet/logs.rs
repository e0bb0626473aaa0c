//! Reports in Cloud Logging: what real boots send, and what `logs` and `wait` make of them.

use std::process::Stdio;
use std::time::{Duration, Instant};

use bootpack_tests::cloud::{
    AUTHOR, Effect, Fault, Gate, Instance, Role, Scope, Service, VM_ACCOUNT,
};
use bootpack_tests::runner::shell;
use bootpack_tests::{Finished, Machine};
use serde_json::{Value, json};

use crate::Fleet;

const SECRET: &str = "correct-horse-battery";

impl Fleet {
    /// Publishes another bundle of the same name, and saves its stub as `stub.sh`.
    fn publish(&self, runners: &[Value]) -> String {
        let spec = json!({"deployment_name": "hpc", "runners": runners});
        let stub = self.author.publish(&spec.to_string(), &["--store", "gs://site"]);
        self.author.write("stub.sh", &stub);
        stub
    }

    fn logs(&self, flags: &[&str]) -> Finished {
        self.author.run(&[&["logs", "stub.sh"], flags].concat())
    }

    /// A report that anyone with a VM's service account could have written.
    fn log(&self, instance: &str, bundle: &str, changes: Value) {
        let mut report = json!({
            "bundle": self.published["bundle"],
            "digest": self.published["digest"],
            "state": "failed",
            "instance_id": instance,
            "boot_id": "b",
            "booted_at_ms": 1,
            "started_at_ms": 2,
            "duration_ms": 1200,
            "step_count": 1,
        });
        report.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.cloud.write_log(&json!({
            "logName": "projects/demo/logs/bootpack",
            "resource": {"type": "gce_instance"},
            "labels": {"bundle": bundle, "instance": instance},
            "entries": [{"jsonPayload": report}],
        }));
    }

    #[track_caller]
    fn await_entry(&self, is_it: impl Fn(&Value) -> bool) {
        let start = Instant::now();
        while !self.cloud.log_entries().iter().any(|entry| is_it(&entry["jsonPayload"])) {
            assert!(start.elapsed() < Duration::from_secs(120), "{:#?}", self.cloud.log_entries());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn delete(vm: &Instance) {
    vm.edit(|vm| vm.deleted = true);
}

#[test]
fn the_output_of_a_failed_step_outlives_its_vm_with_secrets_masked() {
    let fleet = Fleet::new();
    let script = "[ -e /healthy ] && exit; seq 1000; echo token $TOKEN; exit 32";
    let mut mount = shell("mount.sh", script);
    mount["secrets"] = json!({"TOKEN": fleet.cloud.add_secret("token", SECRET)});
    let stub = fleet.publish(&[shell("first.sh", "echo unrelated"), mount]);
    let boot = |name: &str, is_healthy: bool| {
        let vm = fleet.add_vm(name);
        vm.set_scope(Scope::CloudPlatform);
        let machine = Machine::start(vm.env());
        if is_healthy {
            machine.write("/healthy", "");
        }
        machine.boot(&stub).exits(if is_healthy { 0 } else { 1 });
        machine.sh("pgrep bootpack").failure();
        vm
    };
    // The answer to one write is lost, so that its entry may be sent twice.
    fleet.cloud.inject(Fault::new(Effect::LoseReply).service(Service::Logging).after(1).times(1));
    let failed = [boot("n-1", false), boot("n-2", false)];
    let waited = fleet.look("stub.sh", &[]).failure().never_says("bootpack-vm logs");
    waited.says("Failed at runner:mount.sh: n-1, n-2\n").says("  | 1000\n  | token ***\n");

    // Slurm deletes both, and later makes another VM with the name of one.
    failed.iter().for_each(delete);
    boot("n-1", true);
    fleet.await_entry(|report| report["state"] == "succeeded");
    let shown = fleet.logs(&[]).success().never_says("unrelated");
    let shown = shown.says("Failed at runner:mount.sh: n-1, n-2\n").says("[script-failed]\n");
    shown
        .says("  | 1000\n  | token ***\n")
        .says("3 runs; by each VM's last: 2 failed, 1 succeeded");
    let one = fleet.logs(&["--instance", "n-1"]).success().never_says("n-2");
    one.says("): failed after").says("): succeeded after").says("runner:first.sh");

    let entries = fleet.cloud.log_entries();
    assert!(!format!("{entries:?}").contains(SECRET));
    let errors: Vec<_> = entries.iter().filter(|entry| entry["severity"] == "ERROR").collect();
    assert_eq!(errors.len(), 2);
    let id = failed[0].edit(|vm| vm.id.to_string());
    let labels = json!({"instance_id": id, "zone": "us-central1-a", "project_id": "demo"});
    assert_eq!(errors[0]["resource"], json!({"type": "gce_instance", "labels": labels}));
}

#[test]
fn a_vm_that_is_deleted_while_it_hangs_has_left_the_step_and_its_output() {
    let fleet = Fleet::new();
    let stub = fleet.publish(&[shell("nfs.sh", "echo waiting for the filer; sleep 1000")]);
    let vm = fleet.add_vm("n-1");
    let machine = Machine::start(vm.env());
    let mut boot = machine.stub_command(&stub).stdout(Stdio::null()).spawn().unwrap();
    fleet.await_entry(|report| report["log_tail"].is_array());
    drop(machine);
    boot.wait().unwrap();
    delete(&vm);
    let shown = fleet.logs(&[]).success().says("Last heard of at runner:nfs.sh: n-1\n");
    shown.says("  | waiting for the filer\n").says("1 unfinished");
}

#[test]
fn no_trouble_with_cloud_logging_fails_a_boot_or_holds_it_up() {
    let fleet = Fleet::new();
    let stub = fleet.publish(&[shell("a.sh", "sleep 0.3")]);
    let vm = fleet.add_vm("n-1");
    vm.set_attribute("enable-guest-attributes", "FALSE");
    let machine = Machine::start(vm.env());
    let boot = || {
        assert_eq!(machine.boot(&stub).success().stderr, "");
        machine.sh("pgrep bootpack").failure();
    };
    vm.set_attribute("bootpack-cloud-logging", "FALSE");
    boot();
    assert!(fleet.cloud.requests_to(Service::Logging).is_empty());
    vm.set_attribute("bootpack-cloud-logging", "TRUE");

    vm.set_scope(Scope::StorageReadOnly);
    boot();
    vm.set_scope(Scope::VmDefault);
    fleet.cloud.set_project_roles(VM_ACCOUNT, &[Role::ObjectViewer]);
    boot();
    let answers = fleet.cloud.requests_to(Service::Logging);
    assert!(answers.len() >= 2 && answers.iter().all(|request| request.status == 403));

    // The gate stays shut, so a boot that waited for an answer would not end.
    fleet.cloud.set_project_roles(VM_ACCOUNT, &[Role::ObjectViewer, Role::LogWriter]);
    for effect in [Effect::Status(503), Effect::Reset, Effect::Wait(Gate::default())] {
        fleet.cloud.clear_faults();
        fleet.cloud.inject(Fault::new(effect).service(Service::Logging));
        boot();
    }
    assert!(fleet.cloud.log_entries().is_empty());
}

#[test]
fn a_bundle_that_cannot_be_fetched_is_logged_too() {
    let fleet = Fleet::new();
    let stub = fleet.publish(&[]);
    fleet.cloud.inject(Fault::status(404).on("manifest.json"));
    Machine::start(fleet.add_vm("n-1").env()).boot(&stub).failure();
    fleet.logs(&[]).success().says("Failed outside any step: n-1\n").says("[store-missing]");
}

#[test]
fn entries_are_read_in_pages_and_stay_text() {
    let fleet = Fleet::new();
    fleet.logs(&[]).success().says("No reports of hpc/default");
    let forged = "\x1b]0;x\x07\u{202e}";
    for name in ["n-1", "n-2", "n-3"] {
        fleet.log(name, "hpc/default", json!({"step": "runner:mount.sh", "error": "old"}));
    }
    fleet.log("n-3", "hpc/default", json!({"state": "succeeded", "started_at_ms": 3}));
    fleet.log(
        forged,
        "hpc/default",
        json!({"step": forged, "error": forged, "log_tail": [forged]}),
    );
    fleet.log("n-4", "hpc/default", json!({"state": "on fire"}));
    fleet.log("n-5", "hpc/other", json!({}));
    fleet.cloud.set_page_size(2);

    let summary = fleet.logs(&["--json"]).success().says("passed over 1 report").json();
    assert_eq!(summary["failures"][0]["nodes"], json!(["n-1", "n-2"]));
    assert_eq!(summary["succeeded"], json!(["n-3"]));
    assert_eq!(summary["runs"].as_array().unwrap().len(), 5);
    assert_eq!(summary["runs"][0]["report"]["duration_ms"], 1200);
    for flags in [&[][..], &["--json"]] {
        fleet.logs(flags).success().says("]0;x").never_says("\x1b").never_says("\u{202e}");
    }
    fleet.logs(&["--instance", r#"x" OR "n-1"#]).success().says("No reports");
    fleet.logs(&["--since", "2999-01-01T00:00:00Z"]).success().says("No reports");
}

#[test]
fn without_the_right_to_read_logs_wait_still_tells_what_failed() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("n-1", "failed", json!({"step": "runner:mount.sh", "error": "no"}));
    fleet.cloud.set_project_roles(AUTHOR, &[Role::ObjectViewer, Role::ComputeViewer]);
    let waited = fleet.look("spec.yaml", &[]).failure().says("logging.logEntries.list");
    waited.says("Failed at runner:mount.sh: n-1").says("sudo bootpack-vm logs runner:mount.sh");
    fleet.author.run(&["logs", "spec.yaml"]).failure().says("[permission-denied]");
}
