//! The commands of both programs, on a cluster of a usual size and on one ten times as large.

#[expect(dead_code, reason = "the tests of Terraform use the rest")]
#[path = "../e2e/rig_terraform/deployment.rs"]
mod deployment;

use std::time::Instant;

use bootpack_bundle::BundleKey;
use bootpack_bundle::report::{NAMESPACE, attribute_name};
use bootpack_tests::cloud::{Effect, Fault};
use serde_json::{Value, json};

use self::deployment::Deployment;
use crate::lab::{DELAY, Lab, STORE, header, row, time};

// The usual size.
const RUNNERS: usize = 100;
const DOWNLOADS: usize = 4;
const DOWNLOAD_BYTES: usize = 16_000_000;
const EARLIER_BUNDLES: usize = 5;
const VMS: usize = 200;

/// Each command, with its seconds.
type Times = Vec<(String, f64)>;

pub fn run() {
    let measure = |scale| [bootpack(scale), terraform(scale)].concat();
    // Terraform's rig moves its thread into a network of its own.
    let [usual, large] =
        [1, 10].map(|scale| std::thread::spawn(move || measure(scale)).join().unwrap());
    header(&["Command", "Usual size", "Ten times that", "Ratio"]);
    for ((command, usual), (_, large)) in usual.iter().zip(&large) {
        row(&[command, &time(*usual), &time(*large), &format!("{:.1}", large / usual)]);
    }
}

/// Files and scripts take turns. Only the first file has the version in it.
fn runners(scale: usize, version: usize) -> Vec<Value> {
    let runner = |number: usize| {
        let version = if number == 0 { version } else { 0 };
        let (kind, destination) = match number % 2 {
            0 => ("data", format!("/etc/bench/{number}.conf")),
            _ => ("shell", format!("{number}.sh")),
        };
        json!({"type": kind, "destination": destination, "content": format!("echo {version}\n")})
    };
    (0..RUNNERS * scale).map(runner).collect()
}

fn bootpack(scale: usize) -> Times {
    let lab = Lab::new();
    let download = |number| {
        let source = format!("{STORE}/vendor/{number}");
        let mut bytes = vec![0; DOWNLOAD_BYTES];
        fastrand::fill(&mut bytes);
        lab.cloud.put(&source, bytes);
        json!({"type": "data", "destination": format!("/opt/vendor/{number}"), "source": source})
    };
    let downloads = Vec::from_iter((0..DOWNLOADS * scale).map(download));
    let spec = |version, downloads: &[Value]| {
        let runners = [downloads, &runners(scale, version)].concat();
        json!({"project_id": "demo", "deployment_name": "hpc", "gcs_bucket_path": STORE, "runners": runners})
            .to_string()
    };
    for version in 2..2 + EARLIER_BUNDLES * scale {
        lab.author.publish(&spec(version, &[]), &[]);
    }
    lab.limit_the_network();

    let mut times = Times::new();
    let mut timed = |command: &str| {
        let cost = lab.cost(&Vec::from_iter(command.split(' ')));
        times.push((format!("`bootpack {command}`"), cost.seconds));
        cost.output
    };
    lab.author.write("old.yaml", spec(0, &downloads));
    lab.author.write("new.yaml", spec(1, &downloads));
    for command in ["check", "pin", "expand", "plan", "try"] {
        timed(&format!("{command} old.yaml"));
    }
    let old_stub = timed("publish old.yaml");
    let new_stub = timed("publish new.yaml");
    lab.author.write("old.sh", &old_stub);
    lab.author.write("new.sh", &new_stub);
    lab.author.write("author.pub", timed("key show"));
    for command in ["inspect old.sh", "verify old.sh --key author.pub", "diff old.sh new.sh"] {
        timed(command);
    }
    timed("history old.yaml");

    let on_a_vm = bootpack_vm(&lab, &old_stub, &new_stub);
    add_vms(&lab, VMS * scale);
    timed(&format!("wait old.yaml --count {}", VMS * scale));
    for command in ["nodes old.yaml", "logs old.yaml", "lock old.yaml", "unlock old.yaml"] {
        timed(command);
    }
    timed("destroy old.yaml --yes");
    [times, on_a_vm].concat()
}

fn bootpack_vm(lab: &Lab, old_stub: &str, new_stub: &str) -> Times {
    let node = lab.contender(old_stub, "");
    node.machine.write("/opt/new.sh", new_stub);
    let mut times = vec![("The first boot".to_owned(), node.sample(""))];
    for command in [
        "status",
        "logs",
        "blame",
        "health",
        "drift",
        "rerun 1.sh",
        "update --stub /opt/new.sh --dry-run",
        "update --stub /opt/new.sh",
        "rollback",
        "collect",
    ] {
        let command = format!("bootpack-vm {command}");
        times.push((format!("`{command}`"), node.time("cd /opt", &command, "")));
    }
    times
}

/// Each reports that it has booted `old.yaml`.
fn add_vms(lab: &Lab, count: usize) {
    let published = lab.author.run(&["publish", "old.yaml", "--json"]).success().json();
    let key: BundleKey = serde_json::from_value(published["bundle"].clone()).unwrap();
    for number in 0..count {
        let vm = lab.cloud.add_vm(&format!("node-{number}"));
        vm.set_label("ghpc_deployment", "hpc");
        vm.enable_guest_attributes();
        vm.edit(|vm| {
            let started = vm.started.as_millisecond();
            let report = json!({
                "bundle": key, "digest": published["digest"], "state": "succeeded",
                "instance_id": vm.id.to_string(), "boot_id": "b", "step_count": 1,
                "booted_at_ms": started, "started_at_ms": started, "duration_ms": 1,
            });
            let path = format!("{NAMESPACE}/{}", attribute_name(&key));
            vm.guest_attributes.insert(path, report.to_string());
        });
    }
}

fn terraform(scale: usize) -> Times {
    let deployment = Deployment::new("terraform").expect("setup.sh installs Terraform");
    deployment.cloud.create_bucket("bench");
    deployment.cloud.inject(Fault::new(Effect::Latency(DELAY)));
    let runners = Value::from(runners(scale, 0));
    deployment.configure(&format!("gcs_bucket_path = {STORE:?}\nrunners = {runners}"));
    let timed = |name: &str, args: &[&str]| {
        let started = Instant::now();
        deployment.run(args).success();
        (name.to_owned(), started.elapsed().as_secs_f64())
    };
    vec![
        timed("`terraform plan`", &["plan"]),
        timed("`terraform apply`", &["apply", "-auto-approve"]),
        timed("`terraform plan` with nothing to do", &["plan", "-detailed-exitcode"]),
    ]
}
