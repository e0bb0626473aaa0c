//! The commands of both programs, on a cluster of a usual size and on one ten times as large.

#[expect(dead_code, reason = "the tests of Terraform use the rest")]
#[path = "../e2e/rig_terraform/deployment.rs"]
mod deployment;

#[expect(dead_code, reason = "the tests of rollouts use the rest")]
#[path = "../e2e/rig_slurm/cluster.rs"]
mod cluster;

use std::thread;
use std::time::Instant;

use bootpack_bundle::BundleKey;
use bootpack_bundle::report::{NAMESPACE, attribute_name};
use bootpack_tests::Servers;
use bootpack_tests::cloud::{Effect, Fault};
use serde_json::{Value, json};

use self::cluster::Cluster;
use self::deployment::Deployment;
use crate::lab::{DELAY, Lab, STORE, header, row, time};

// The usual size.
const RUNNERS: usize = 100;
const DOWNLOADS: usize = 4;
const DOWNLOAD_BYTES: usize = 16_000_000;
const EARLIER_BUNDLES: usize = 5;
const VMS: usize = 200;
const MODULES: usize = 5;
const SLURM_NODES: usize = 4;

/// Each command, with its seconds.
type Times = Vec<(String, f64)>;

pub fn run() {
    let measure = |scale| {
        // A rig moves its thread into a network of its own.
        let in_a_thread = |part: fn(usize) -> Times| thread::spawn(move || part(scale)).join();
        [migrate, record, bootpack, rollout, terraform].map(|it| in_a_thread(it).unwrap()).concat()
    };
    let [usual, large] = [1, 10].map(measure);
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
        let content = format!("echo {number} {version}\n");
        json!({"type": kind, "destination": destination, "content": content})
    };
    (0..RUNNERS * scale).map(runner).collect()
}

fn migrate(scale: usize) -> Times {
    let lab = Lab::new();
    let mut blueprint = "blueprint_name: bench
vars:
  deployment_name: hpc
deployment_groups:
- group: primary
  modules:
"
    .to_owned();
    for (number, own) in runners(scale, 0).chunks(RUNNERS / MODULES).enumerate() {
        blueprint += &format!("  - id: script-{number}\n");
        blueprint += "    source: modules/scripts/startup-script\n    settings:\n      runners:\n";
        blueprint.extend(own.iter().map(|runner| format!("      - {runner}\n")));
    }
    lab.author.write("blueprint.yaml", blueprint);
    let seconds = lab.cost(&["migrate", "blueprint.yaml", "--write"]).seconds;
    vec![("`bootpack migrate --write`".to_owned(), seconds)]
}

/// One script fetches the downloads, and as many small files as there would be runners.
fn record(scale: usize) -> Times {
    let lab = Lab::new();
    let servers = Servers::start();
    let sizes = [vec![DOWNLOAD_BYTES; DOWNLOADS * scale], vec![10_000; RUNNERS * scale]].concat();
    for (number, size) in sizes.iter().enumerate() {
        servers.put(&number.to_string(), random_bytes(*size));
    }
    let fetch =
        format!("curl -fsS 'http://{}/[0-{}]' >/dev/null", servers.address(), sizes.len() - 1);
    let runner = json!({"type": "shell", "destination": "fetch.sh", "content": fetch});
    lab.author.write("spec.yaml", json!({"runners": [runner]}).to_string());
    let cost = lab.cost(&["record", "spec.yaml", "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&cost.output).unwrap()["replies"], sizes.len());
    vec![("`bootpack record`".to_owned(), cost.seconds)]
}

fn rollout(scale: usize) -> Times {
    let count = SLURM_NODES * scale;
    let cluster = Cluster::with_nodes(count).expect("setup.sh unpacks Slurm");
    let stub = cluster.publish(1, "compute");
    cluster.controller.boot(&cluster.publish(1, "controller")).success();
    (1..=count).for_each(|number| drop(cluster.node(number).boot(&stub).success()));
    cluster.publish(2, "compute");
    cluster.cloud.inject(Fault::new(Effect::Latency(DELAY)));
    let started = Instant::now();
    cluster.rollout("--stub /compute-2.sh").success();
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(cluster.versions(), vec!["compute-2"; count]);
    vec![("`bootpack-vm rollout`".to_owned(), seconds)]
}

fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes
}

fn bootpack(scale: usize) -> Times {
    let lab = Lab::new();
    let download = |number| {
        let source = format!("{STORE}/vendor/{number}");
        lab.cloud.put(&source, random_bytes(DOWNLOAD_BYTES));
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
