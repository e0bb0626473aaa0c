//! Runs one spec on equal machines: its playbook compiled on one, and through a release of Ansible
//! on each of the others.

use std::thread;

use bootpack_tests::ansible::{self, Release};
use bootpack_tests::{Author, Finished, Machine, author};
use serde_json::{Value, json};

/// Prints the type, mode, owners, link count, link target and bytes of all below its arguments.
const SNAPSHOT: &str = r#"find "$@" -printf '%p %y %m %u:%g %n %l\n' 2>&1 | sort
find "$@" -type f -print0 2>/dev/null | sort -z | xargs -0r tail -vn +1 | cat -A"#;

pub struct Comparison {
    pub author: Author,
    pub with_ansible: Vec<(Release, Machine)>,
    pub compiled: Machine,
    /// The settings of the spec, except `runners`.
    pub settings: Value,
    /// The runners before the playbook.
    pub earlier_runners: Vec<Value>,
    /// The playbook's runner, whose destination is `site.yml`.
    pub runner: Value,
    /// The paths that are compared, as words for the shell. It starts as the empty folder `/t`.
    pub compared_paths: String,
}

/// What all machines agreed on.
pub struct Agreed {
    /// In order, such as `line 12: changed`, with `ok`, `failed` or `ignored` as the other words.
    pub results: Vec<String>,
    pub succeeded: bool,
    pub files: String,
}

impl Comparison {
    /// `None` if Ansible is not installed, and then the test should return.
    pub fn new(playbook: &str) -> Option<Self> {
        let machine_with = |release: Release| {
            let program = release.folder()?.join("bin/ansible-playbook");
            let link = format!("ln -sf {} /usr/local/bin/ansible-playbook", program.display());
            let machine = Machine::offline();
            machine.sh(&format!("{link}\n{}", ansible::recording_setup())).success();
            Some((release, machine))
        };
        let comparison = Self {
            author: author!(),
            with_ansible: Release::ALL.into_iter().map(machine_with).collect::<Option<_>>()?,
            compiled: Machine::offline(),
            settings: json!({"install_ansible": false}),
            earlier_runners: Vec::new(),
            runner: json!({"type": "ansible-local", "destination": "site.yml", "content": playbook}),
            compared_paths: "/t".to_owned(),
        };
        comparison.on_all("mkdir /t");
        Some(comparison)
    }

    /// For where releases differ by what is on the node, so that the usual one alone counts.
    pub fn leave_out_newest(&mut self) {
        self.with_ansible.retain(|(release, _)| *release == Release::Usual);
    }

    /// Runs a script on every machine.
    #[track_caller]
    pub fn on_all(&self, script: &str) {
        for machine in self.with_ansible.iter().map(|(_, machine)| machine).chain([&self.compiled])
        {
            machine.sh(&format!("set -e\n{script}")).success();
        }
    }

    /// Adds a data runner before the playbook.
    pub fn add_data(&mut self, destination: &str, content: &str) {
        let runner = json!({"type": "data", "destination": destination, "content": content});
        self.earlier_runners.push(runner);
    }

    /// Compares a first run and a second.
    #[track_caller]
    pub fn run_twice(&self) -> [Agreed; 2] {
        [self.run(), self.run()]
    }

    /// Boots every machine, and requires the same results, exit status and files.
    #[track_caller]
    pub fn run(&self) -> Agreed {
        let (their_stub, our_stub) = (self.publish(false), self.publish(true));
        let plan = self.author.run(&["plan", "spec.yaml", "--json"]).success().json();
        let playbook = &plan["playbooks"][0];
        assert_eq!(playbook["compiled"], true, "{}", playbook["reason"]);
        let (their_boots, ours) = thread::scope(|scope| {
            let machines = self.with_ansible.iter();
            let boots = Vec::from_iter(
                machines.map(|(_, machine)| scope.spawn(|| machine.boot(&their_stub))),
            );
            let ours = self.compiled.boot(&our_stub);
            (Vec::from_iter(boots.into_iter().map(|boot| boot.join().unwrap())), ours)
        });
        let results =
            ansible::compiled_results(&self.compiled.sh("bootpack-vm status --json").json());
        let files = self.snapshot(&self.compiled);
        let our_results: String = results.iter().map(|line| format!("{line}\n")).collect();
        let our_side = format!("exit {:?}\n{our_results}{files}", ours.code);
        for ((release, machine), theirs) in self.with_ansible.iter().zip(their_boots) {
            let their_results = machine.sh(ansible::TAKE_RESULTS).success().stdout;
            let their_side =
                format!("exit {:?}\n{their_results}{}", theirs.code, self.snapshot(machine));
            if their_side != our_side {
                let diff = similar::TextDiff::from_lines(&their_side, &our_side);
                let diff = diff
                    .unified_diff()
                    .header(&format!("{release:?} Ansible"), "compiled")
                    .to_string();
                panic!("{release:?} Ansible: {theirs}\ncompiled: {ours}\n{diff}");
            }
        }
        assert!(!results.is_empty(), "no task ran: {ours}");
        Agreed { results, succeeded: ours.code == Some(0), files }
    }

    fn publish(&self, compile: bool) -> String {
        let mut spec = self.settings.clone();
        spec["compile_playbooks"] = compile.into();
        spec["runners"] = self.earlier_runners.iter().chain([&self.runner]).cloned().collect();
        self.author.publish_to_folder(&spec.to_string())
    }

    fn snapshot(&self, machine: &Machine) -> String {
        let script = format!("set -- {}\n{SNAPSHOT}", self.compared_paths);
        let Finished { stdout, .. } = machine.sh(&script);
        stdout
    }
}
