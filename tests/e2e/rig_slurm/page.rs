//! The commands of `docs/guides/rollout.md`, from an edit of a blueprint to every running node.

use std::fs;
use std::path::Path;

use bootpack_tests::{Finished, Machine, deployed, tools};

use crate::cluster::{Cluster, add_vm};

const BLUEPRINT: &str = "
blueprint_name: hpc
vars: {project_id: demo, deployment_name: hpc, region: us-central1}
deployment_groups:
- group: primary
  modules:
  - id: startup
    source: modules/scripts/startup-script
    settings:
      runners: [{type: data, destination: /etc/version, content: VERSION}]
";

const OBJECTS: [&str; 3] = [
    "slurm-nodeset-a-b-script-ghpc_nodeset_startup_sh",
    "slurm-controller-script-ghpc_startup_sh",
    "slurm-login-login-script-ghpc_startup_sh",
];

struct Deployment {
    cluster: Cluster,
    login: Machine,
}

impl Deployment {
    /// Each VM, and where under `/slurm/custom_scripts` it has its script.
    fn vms(&self) -> Vec<(&Machine, &str)> {
        let node = |number| (self.cluster.node(number), "nodeset.d/a/b/ghpc_nodeset_startup.sh");
        let others = [
            (&self.cluster.controller, "controller.d/ghpc_startup.sh"),
            (&self.login, "login.d/login/ghpc_startup.sh"),
        ];
        (1..=4).map(node).chain(others).collect()
    }

    fn at_desk(&self, script: &str) -> String {
        let bin = Path::new(env!("CARGO_BIN_EXE_bootpack")).parent().unwrap();
        let script = format!("PATH={bin:?}:$PATH; {script}");
        Finished::of(self.cluster.author.program("bash").args(["-c", &script])).success().stdout
    }

    fn edit(&self, version: &str) {
        self.cluster.author.write("cluster.yaml", BLUEPRINT.replace("VERSION", version));
    }

    /// Does what `gcluster deploy` does, and returns the stub.
    fn deploy(&self) -> String {
        let settings = self.at_desk("bootpack expand cluster.yaml").parse().unwrap();
        let sh = |script: &str| self.at_desk(script);
        let applied = deployed::apply(&sh, "module.startup", "gs://site", &settings);
        let state = deployed::state(&[&applied]).to_string();
        self.cluster.author.write("hpc/terraform.tfstate", state);
        applied.stub
    }

    /// Does what the Slurm controller's module does in a deploy.
    fn put_in_slurm_s_bucket(&self, stub: &str) {
        for object in OBJECTS {
            self.cluster.cloud.put(&format!("gs://site/hpc-files/{object}"), stub);
        }
    }

    /// Runs one of the page's commands, and returns its output.
    fn run(&self, command: &str) -> String {
        let controller = &self.cluster.controller;
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["gcluster", "deploy", ..] => self.put_in_slurm_s_bucket(&self.deploy()),
            ["gcloud", "compute", "scp", file, "hpc-controller:"] => {
                let text = fs::read(self.cluster.author.path(file)).unwrap();
                controller.write(&format!("/root/{file}"), text);
            }
            ["gcloud", "compute", "ssh", host, "--", "sudo", ref words @ ..] => {
                let vm = if host == "hpc-controller" { controller } else { &self.login };
                let script = format!("cd /root; BOOTPACK_RETRY_SECONDS=2 {}", words.join(" "));
                vm.sh(&script).success().never_says("warning");
            }
            _ => return self.at_desk(command),
        }
        String::new()
    }

    fn versions(&self) -> Vec<String> {
        self.vms().iter().map(|(vm, _)| vm.read("/etc/version")).collect()
    }
}

#[test]
fn the_page_takes_an_edit_of_a_blueprint_to_every_running_node() {
    let Some(cluster) = Cluster::without_bundles() else { return };
    let login = Machine::start(add_vm(&cluster.cloud, "login", "login").env());
    let deployment = Deployment { cluster, login };
    deployment.edit("first");
    let stub = deployment.deploy();
    // These copies are never refreshed, as on VMs that mount Slurm's bucket.
    for (vm, path) in deployment.vms() {
        vm.write(&format!("/slurm/custom_scripts/{path}"), &stub);
        vm.boot(&stub).success();
    }
    let page = fs::read_to_string(tools::checkout().join("docs/guides/rollout.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let [from_slurm, with_stub] = blocks.collect::<Vec<_>>()[..] else { panic!("{page}") };

    deployment.edit("second");
    let outputs: Vec<_> = from_slurm.lines().map(|command| deployment.run(command)).collect();
    assert!(outputs[0].contains("second"), "{}", outputs[0]);
    assert_eq!(deployment.versions(), ["second"; 6]);
    let table = outputs.last().unwrap();
    assert_eq!(table.lines().filter(|row| row.trim_end().ends_with(" yes")).count(), 6, "{table}");

    // Without Slurm's object, nothing says what the nodes should run.
    deployment.cluster.cloud.delete(&format!("gs://site/hpc-files/{}", OBJECTS[0]));
    deployment.cluster.rollout("--nodes n1").failure().says(OBJECTS[0]);
    assert_eq!(deployment.cluster.drained(), "");

    deployment.edit("third");
    deployment.deploy();
    for command in with_stub.lines() {
        deployment.run(command);
    }
    assert_eq!(deployment.cluster.versions(), ["third"; 4]);
    deployment.cluster.assert_nothing_is_left();
}
