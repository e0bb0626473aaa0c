//! A controller and four nodes with Debian's slurmctld, slurmd and munge, each in namespaces of its own.

use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use bootpack_tests::cloud::{Cloud, Instance};
use bootpack_tests::rig::Rig;
use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Author, Finished, Machine, author, tools};
use serde_json::{Value, json};

pub const INSTALL: &str = include_str!("install.sh");
pub const CONFIGURATION: &str = include_str!("slurm.conf");

/// Each new version runs it. Files on the node make it wait, or fail.
const SCRIPT: &str = "touch /run/updating
while [ -e /run/stall ]; do sleep 0.05; done
rm /run/updating
[ ! -e /run/broken ] || { echo the disk is on fire; exit 3; }";

pub struct Cluster {
    pub controller: Machine,
    nodes: Vec<Machine>,
    pub author: Author,
    pub cloud: Cloud,
    _rig: Rig,
}

/// A network of its own for this thread, in which Slurm can look up addresses.
pub fn enter_rig() -> Option<Rig> {
    let rig = Rig::enter()?;
    // The C library resolves nothing for Slurm on a machine whose only address is 127.0.0.1.
    Finished::of(Command::new("ip").args(["address", "add", "127.0.0.2/8", "dev", "lo"])).success();
    Some(rig)
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "still waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// A VM as the Toolkit's Slurm makes it, with guest attributes.
pub fn add_vm(cloud: &Cloud, name: &str, role: &str) -> Instance {
    let vm = cloud.add_vm(name);
    vm.set_attribute("slurm_instance_role", role);
    vm.set_attribute("startup-script", "#!/bin/bash\n/slurm/scripts/setup.py\n");
    vm.set_attribute("slurm_bucket_path", "gs://site/hpc-files");
    vm.set_label("ghpc_deployment", "hpc");
    vm.enable_guest_attributes();
    vm
}

pub fn finish(rollout: Child) -> Finished {
    rollout.wait_with_output().unwrap().into()
}

/// One field of every node in a rollout's result: `cloud1`, then `n1` to `n4`.
pub fn column(result: &Value, field: &str) -> Value {
    result["nodes"].as_array().unwrap().iter().map(|node| node[field].clone()).collect()
}

impl Cluster {
    /// Its nodes have booted version 1 of the bundle, each with its role.
    pub fn with_roles(roles: [&str; 4]) -> Option<Self> {
        let cluster = Self::without_bundles()?;
        cluster.controller.boot(&cluster.publish(1, "controller")).success();
        for (node, role) in cluster.nodes.iter().zip(roles) {
            node.boot(&cluster.publish(1, role)).success();
        }
        Some(cluster)
    }

    pub fn without_bundles() -> Option<Self> {
        Self::with_nodes(4)
    }

    /// The tests have four, and the benchmark also more. None has booted a bundle.
    pub fn with_nodes(count: usize) -> Option<Self> {
        let further =
            |number| format!("NodeName=n{number} NodeAddr=127.0.0.1 Port=71{number:02}\n");
        let configuration = String::from_iter((5..=count).map(further)) + CONFIGURATION;
        let slurm = tools::cached("slurm/files")?;
        let rig = enter_rig()?;
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let start = |name: &str| {
            let vm = add_vm(&cloud, name, if name == "controller" { name } else { "compute" });
            let machine = Machine::start(vm.env());
            let mut install = machine.command("bash");
            Finished::of(install.args(["-c", INSTALL, "install"]).arg(&slurm).arg(name)).success();
            machine.write("/etc/slurm/slurm.conf", &configuration);
            let exports =
                vm.env().into_iter().map(|(name, value)| format!("export {name}={value}\n"));
            machine.write("/etc/slurm/exports", exports.collect::<String>());
            machine
        };
        let controller = start("controller");
        let nodes = (1..=count).map(|number| start(&format!("n{number}"))).collect();
        let author = author!(cloud.author_env());
        let cluster = Self { controller, nodes, author, cloud, _rig: rig };
        cluster.sh("slurmctld");
        for node in &cluster.nodes {
            node.sh("slurmd -N $(hostname)").success();
        }
        eventually("all nodes are idle", || {
            cluster.sh("sinfo -hp batch -t idle -o '%D %t'") == format!("{count} idle")
        });
        Some(cluster)
    }

    pub fn new() -> Option<Self> {
        Self::with_roles(["compute"; 4])
    }

    /// The first has the number 1.
    pub fn node(&self, number: usize) -> &Machine {
        &self.nodes[number - 1]
    }

    /// Saves the stub on the controller, as `/ROLE-VERSION.sh`.
    pub fn publish(&self, version: u32, role: &str) -> String {
        self.publish_as(&self.author, version, role)
    }

    pub fn publish_as(&self, author: &Author, version: u32, role: &str) -> String {
        let mut runners = vec![
            shell("setup.sh", &format!("# version {version}\n{SCRIPT}")),
            data("/etc/version", &format!("{role}-{version}")),
        ];
        let for_role = |role| json!({"type": "data", "destination": format!("/etc/role-{role}"), "content": "", "roles": role});
        runners.extend(["controller", "compute", "gpu"].map(for_role));
        let spec = json!({"deployment_name": "hpc", "runners": runners}).to_string();
        let stub = author.publish(&spec, &["--store", "gs://site", "--role", role]);
        self.controller.write(&format!("/{role}-{version}.sh"), &stub);
        stub
    }

    /// What `/etc/version` holds on each node.
    pub fn versions(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.read("/etc/version")).collect()
    }

    /// The trimmed output of a script on the controller, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.controller.sh(script).success().stdout.trim().to_owned()
    }

    pub fn start_rollout(&self, flags: &str) -> Child {
        let mut command = self.controller.command("bootpack-vm");
        command.arg("rollout").args(flags.split(' '));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn rollout(&self, flags: &str) -> Finished {
        finish(self.start_rollout(flags))
    }

    /// A job in the partition `batch` that notes on the node what it saw, and runs until
    /// [`Self::end_job`]. Returns its id.
    pub fn submit(&self, node: usize) -> String {
        let script = "{ cat /etc/version; ls /run/updating; until rm /run/end-job; do sleep 0.1; done; \
                      echo; cat /etc/version; } 2>/dev/null >/run/job-saw";
        self.sh(&format!(
            "sbatch --parsable -p batch -w n{node} -D / -o /dev/null --wrap '{script}'"
        ))
    }

    pub fn start_job(&self, node: usize) -> String {
        let job = self.submit(node);
        eventually("the job runs", || self.node(node).exists("/run/job-saw"));
        job
    }

    /// Returns the version that it saw at its start and at its end.
    pub fn end_job(&self, node: usize, job: &str) -> String {
        self.node(node).write("/run/end-job", "");
        let state = || self.sh(&format!("squeue -h -t all -j {job} -o %T"));
        eventually("the job has completed", || state() == "COMPLETED");
        self.node(node).sh("cat /run/job-saw; rm /run/job-saw").stdout.replace('\n', " ")
    }

    /// The nodes that have a reservation, such as `n1 n3`.
    pub fn held(&self) -> String {
        self.sh(
            r"scontrol -o show reservations | sed -n 's/.* Nodes=\([^ ]*\).*/\1/p' | sort | xargs",
        )
    }

    /// One line for each drained node, with its reason.
    pub fn drained(&self) -> String {
        self.sh("sinfo -hNp batch -t drain -o '%N %E'")
    }

    #[track_caller]
    pub fn await_update(&self, node: usize) {
        eventually("the node's update has begun", || self.node(node).exists("/run/updating"));
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.held(), "");
        assert!(
            !self.controller.exists("/var/log/power")
                || !self.sh("cat /var/log/power").contains("resume")
        );
        // Dead processes do not count: one whose nsenter was killed waits for the host to collect it.
        let list_left = "pgrep -l -r DRST '^(bootpack|srun)'; ls /run | grep bootpack-stub";
        for machine in self.nodes.iter().chain([&self.controller]) {
            assert_eq!(machine.sh(list_left).stdout, "");
        }
    }
}
