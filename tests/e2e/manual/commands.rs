//! Each page's commands are run in order, on one throw-away machine that is both the author's and a node.

use std::path::Path;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Machine, deployed, tools};

use crate::{commands, pages};

/// Commands that need more than that machine, each with the file that runs its like.
const RUN_ELSEWHERE: &[(&str, &str)] = &[
    ("cargo run", "tests/e2e/boot/trial.rs"),
    ("cargo test", ".ci/run"),
    ("tests/", ".ci/run"),
    ("--image rocky9.tar", "tests/e2e/rig_systems/trial.rs"),
    ("packer", "tests/e2e/rig_vm/packer.rs"),
    ("cosign", "tests/e2e/cloud/real_tools.rs"),
    ("pip download", "tests/setup/packages.sh"),
    ("localssd", "tests/e2e/rig_vm/local_ssd.rs"),
    ("local-ssd", "tests/e2e/rig_vm/local_ssd.rs"),
    ("wipefs", "tests/e2e/rig_vm/disks.bash"),
    ("cargo install", "tests/e2e/rig_release/main.rs"),
    ("bootpack-vm rollout", "tests/e2e/rig_slurm/page.rs"),
];

/// These pages have tests of their own, but for the last, which is about running the tests.
const TESTED_APART: &[&str] = &[
    "first-cluster.md",
    "rollout.md",
    "secrets.md",
    "no-egress.md",
    "patching.md",
    "tests/README.md",
];

/// What a reader would put in place of a page's own names and numbers.
const FILLED_IN: &[(&str, &str)] = &[
    // The blueprint here has no module to copy, and the machine has no Toolkit.
    (" --toolkit cluster-toolkit", ""),
    ("--count 64", "--count 1"),
    ("hpc-controller", "node-1"),
    ("node-017", "node-1"),
    ("controller-stub.sh", "stub.sh"),
    ("STEP", "make-scratch.sh"),
    ("destroy cluster.yaml", "destroy cluster.yaml --yes"),
];

const SPEC: &str = "
project_id: demo
deployment_name: hpc
bundle_name: startup
region: us-central1
runners:
- {type: data, destination: /etc/site.conf, content: new}
- {type: shell, destination: make-scratch.sh, content: install -d /scratch}
";

const BLUEPRINT: &str = "
blueprint_name: hpc
vars: {project_id: demo, deployment_name: hpc, region: us-central1}
deployment_groups:
- group: primary
  modules:
  - id: startup
    source: modules/scripts/startup-script
    settings:
      runners: [{type: data, destination: /etc/site.conf, content: newer}]
";

/// The node is this machine, so nothing has to be copied to it.
const SHELL: &str = r#"set -e; export HOME=/srv; cd /srv
sudo() { "$@"; }
gcloud() { [[ $2 == scp ]] || "${@:5}"; }
"#;

/// A cluster that has booted one spec and has been updated to the next.
const CLUSTER: &str = "sed s/new/old/ cluster.yaml >old-cluster.yaml
    bootpack publish old-cluster.yaml >old-stub.sh; bootpack publish cluster.yaml >stub.sh
    bootpack key show >author.pub; bash old-stub.sh; bootpack-vm update --stub stub.sh";

#[test]
fn every_command_of_the_manual_runs() {
    let bin = Path::new(env!("CARGO_BIN_EXE_bootpack")).parent().unwrap();
    assert!(RUN_ELSEWHERE.iter().all(|(_, file)| tools::checkout().join(file).exists()));
    let mut count = 0;
    for (path, page) in pages() {
        let mut commands = commands(&page);
        commands.retain(|line| RUN_ELSEWHERE.iter().all(|(part, _)| !line.contains(part)));
        if commands.is_empty() || TESTED_APART.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        let cloud = Cloud::start();
        cloud.create_bucket("my-bucket");
        let vm = cloud.add_vm("node-1");
        vm.enable_guest_attributes();
        vm.set_label("ghpc_deployment", "hpc");
        vm.set_label("slurm_instance_role", "compute");
        let machine = Machine::start(cloud.author_env().into_iter().chain(vm.env()));
        let run = |script: &str| {
            println!("{}: {script}", path.display());
            machine.sh(&format!("PATH={bin:?}:$PATH; {SHELL}{script}")).success()
        };
        machine.write("/srv/cluster.yaml", SPEC);
        run(CLUSTER);
        if page.contains("bootpack migrate cluster.yaml")
            || page.contains("gcluster deploy cluster.yaml")
        {
            machine.write("/srv/cluster.yaml", BLUEPRINT);
        }
        for command in commands {
            let command = FILLED_IN.iter().fold(command, |line, (from, to)| line.replace(from, to));
            if command.starts_with("gcluster deploy") {
                let sh = |script: &str| run(script).stdout;
                // With -w the page has just told its reader to edit the blueprint.
                if command.contains(" -w") {
                    run("sed -i s/newer/newest/ cluster.yaml");
                }
                let settings = run("bootpack expand cluster.yaml").json();
                let applied = deployed::apply(&sh, "module.startup", "gs://my-bucket", &settings);
                run("mkdir -p hpc");
                machine
                    .write("/srv/hpc/terraform.tfstate", deployed::state(&[&applied]).to_string());
                vm.set_attribute("startup-script", &applied.stub);
                if !command.contains(" -w") {
                    machine.write("/srv/first.sh", &applied.stub);
                    run("bash first.sh");
                }
                continue;
            } else if let Some((_, file)) =
                command.split_once("--metadata-from-file startup-script=")
            {
                vm.set_attribute("startup-script", &machine.read(&format!("/srv/{file}")));
                continue;
            } else if command.starts_with("bootpack wait") && command.contains("--role compute") {
                run("bootpack publish cluster.yaml --role compute >compute.sh; bash compute.sh");
            }
            run(&command);
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}
