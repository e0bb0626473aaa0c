//! Two hundred real boots at once against one bucket that throttles, and `wait` over them.

use std::process::Stdio;
use std::thread;

use bootpack_bundle::Digest;
use bootpack_tests::cloud::{Cloud, Effect, Fault, Gate, Service};
use bootpack_tests::{Finished, Machine, author};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

const NODES: usize = 200;
const BROKEN: [usize; 2] = [17, 142];
const SILENT: usize = 99;

const SPEC: &str = "
project_id: demo
deployment_name: hpc
region: us-central1
runners:
  - {type: data, destination: /opt/payload, source: payload}
  - type: shell
    destination: mount.sh
    content: |
      if [ -e /etc/broken ]; then echo 'mount: no route to the filer'; exit 32; fi
  - {type: shell, destination: done.sh, content: 'wc -c </opt/payload'}
";

#[test]
fn all_boot_through_throttling_and_wait_names_the_failed_and_the_silent() {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let cloud = Cloud::start();
    let author = author!(cloud.author_env());
    let payload = vec![0; 100_000];
    author.write("payload", &payload);
    let stub = author.publish(SPEC, &[]);

    let nodes = (0..NODES).map(|number| {
        let vm = cloud.add_vm(&format!("node-{number:03}"));
        vm.set_label("ghpc_deployment", "hpc");
        vm.set_attribute("startup-script", &stub);
        if number != SILENT {
            vm.enable_guest_attributes();
        }
        let mut machine = Machine::start(vm.env());
        // Long enough to sit at the gate while the others catch up.
        machine.set_env("BOOTPACK_STALL_SECONDS", "900");
        machine.set_env("BOOTPACK_RETRY_SECONDS", "900");
        if BROKEN.contains(&number) {
            machine.write("/etc/broken", "");
        }
        let mut boot = machine.stub_command(&stub);
        boot.stdout(Stdio::piped()).stderr(Stdio::piped());
        (machine, boot)
    });
    let mut nodes: Vec<_> = nodes.collect();

    // Only bootpack-vm asks for the payload, so the gate proves that all 200 run together.
    let gate = Gate::default();
    cloud.clear_requests();
    cloud.inject(Fault::new(Effect::Wait(gate.clone())).on(Digest::of(&payload).to_string()));
    cloud.inject(Fault::status(429).rate(0.4, 7).times(2 * NODES as u64));
    let boots: Vec<_> = nodes.iter_mut().map(|(_, boot)| boot.spawn().unwrap()).collect();
    gate.await_arrivals(NODES);
    gate.open();
    thread::scope(|scope| {
        for (number, boot) in boots.into_iter().enumerate() {
            scope.spawn(move || match Finished::from(boot.wait_with_output().unwrap()) {
                boot if BROKEN.contains(&number) => boot.failure().says("no route to the filer"),
                boot => boot.success().says("100000"),
            });
        }
    });
    let reads = cloud.requests_to(Service::Storage);
    assert!(reads.iter().filter(|read| read.status == 429).count() > NODES);
    let served =
        |folder| reads.iter().filter(|read| read.status < 300 && read.mentions(folder)).count();
    assert_eq!(served("blobs"), 2 * NODES, "bootpack-vm and the payload");
    // Where the stub got only one of the manifest and its signature, bootpack-vm fetches both.
    assert!((2 * NODES..=3 * NODES).contains(&served("bundles")), "{}", served("bundles"));

    let wait = author.run(&["wait", "spec.yaml", "--timeout", "0", "--count", "200", "--json"]);
    let summary = wait.failure().says("enable-guest-attributes").json();
    assert_eq!(summary["counts"]["succeeded"], NODES - 3, "{}", summary["silences"]);
    assert_eq!(summary["silences"][0]["nodes"], json!(["node-099"]));
    let failure = &summary["failures"][0];
    assert_eq!(failure["nodes"], json!(["node-017", "node-142"]));
    assert_eq!(failure["step"], "runner:mount.sh");
    // The output comes from Cloud Logging.
    assert_eq!(failure["log_tail"][0], "mount: no route to the filer");
    assert_eq!(failure["error_code"], "script-failed");
}
