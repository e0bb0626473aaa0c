//! Two equal guests: one runs a playbook through Ansible, and the other runs it compiled.

use std::thread;

use bootpack_tests::ansible;
use bootpack_tests::rig::{Container, Guest};

use crate::node::{Site, System, run_compiled};

pub struct Pair {
    with_ansible: Container,
    compiled: Container,
    /// A script that prints all that is compared.
    snapshot: &'static str,
    pub site: Site,
}

/// What both guests agreed on.
pub struct Agreed {
    pub succeeded: bool,
    pub results: Vec<String>,
    pub snapshot: String,
}

/// `files PATH...` prints the type, mode, owners, link target and text of all below the paths.
const FUNCTIONS: &str = r#"files() {
  find "$@" -printf '%p %y %m %U:%G %l\n' 2>&1 | sort
  find "$@" -type f -print0 2>/dev/null | sort -z | xargs -0r tail -vn +1 | cat -A
}"#;

impl Pair {
    pub fn start(system: System, snapshot: &'static str) -> Option<Self> {
        let site = Site::start()?;
        let (mut with_ansible, mut compiled) = (site.guest(system)?, site.guest(system)?);
        ansible::guest::install_ansible(&with_ansible)?;
        with_ansible.boot();
        compiled.boot();
        with_ansible.sh(&ansible::recording_setup());
        Some(Self { with_ansible, compiled, snapshot, site })
    }

    #[track_caller]
    pub fn on_both(&mut self, script: &str) {
        let script = script.replace("URL", ansible::guest::URL);
        self.with_ansible.sh(&script);
        self.compiled.sh(&script);
    }

    /// Compares a first run and a second, which must both succeed. So that two failures for some
    /// other reason do not pass for agreement, each task with `ignore_errors` must fail at first.
    #[track_caller]
    pub fn run_twice(&mut self, playbook: &str) -> Agreed {
        let (first, second) = (self.run(playbook), self.run(playbook));
        assert!(first.succeeded && second.succeeded, "{:#?}", [first.results, second.results]);
        for (number, _) in (1..).zip(playbook.lines()).filter(|it| it.1.contains("ignore_errors")) {
            let ignored = format!("line {number}: ignored");
            assert!(first.results.contains(&ignored), "the task of line {number} did not fail");
        }
        second
    }

    /// Requires the same exit status, the same result of each task, and the same snapshot.
    #[track_caller]
    pub fn run(&mut self, playbook: &str) -> Agreed {
        let [their_stub, our_stub] = [false, true].map(|it| self.site.publish(playbook, it));
        let (theirs, (ours, results)) = thread::scope(|scope| {
            let theirs = scope.spawn(|| self.with_ansible.run_stub(&their_stub));
            let ours = run_compiled(&mut self.compiled, &our_stub);
            (theirs.join().unwrap(), ours)
        });
        let script = format!("{FUNCTIONS}\n{}", self.snapshot);
        let [their_snapshot, snapshot] =
            [&mut self.with_ansible, &mut self.compiled].map(|guest| guest.run(&script).stdout);
        let their_results = self.with_ansible.sh(ansible::TAKE_RESULTS);
        let their_side = format!("exit {:?}\n{their_results}\n{their_snapshot}", theirs.code);
        let our_side = format!("exit {:?}\n{}\n{snapshot}", ours.code, results.join("\n"));
        if their_side != our_side {
            let diff = similar::TextDiff::from_lines(&their_side, &our_side);
            let diff = diff.unified_diff().header("Ansible", "compiled").to_string();
            panic!("Ansible: {theirs}\ncompiled: {ours}\n{diff}");
        }
        assert!(!results.is_empty(), "no task ran: {theirs}");
        if ours.code != Some(0) {
            println!("both failed: {theirs}");
        }
        Agreed { succeeded: ours.code == Some(0), results, snapshot }
    }
}
