//! Equal guests: one runs a playbook compiled, and each of the others through a release of Ansible.

use std::thread;

use bootpack_tests::ansible::{self, Release};
use bootpack_tests::rig::{Container, Guest};

use crate::node::{Site, System, run_compiled};

pub struct Pair {
    with_ansible: Vec<(Release, Container)>,
    compiled: Container,
    /// A script that prints all that is compared.
    snapshot: &'static str,
    pub site: Site,
}

/// What all guests agreed on.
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
        let guest_with = |release| {
            let mut guest = site.guest(system)?;
            ansible::guest::install_ansible(&guest, release)?;
            // apt's cache misses a change by dpkg that keeps the size and the second of its status file.
            guest.write("/etc/apt/apt.conf.d/no-cache", "Dir::Cache::pkgcache \"\";\n");
            guest.boot();
            guest.sh(&ansible::recording_setup());
            Some((release, guest))
        };
        let with_ansible = Release::ALL.into_iter().map(guest_with).collect::<Option<_>>()?;
        let mut compiled = site.guest(system)?;
        compiled.boot();
        Some(Self { with_ansible, compiled, snapshot, site })
    }

    /// For where releases differ by what is on the node, so that the usual one alone counts.
    pub fn leave_out_newest(&mut self) {
        self.with_ansible.retain(|(release, _)| *release == Release::Usual);
    }

    #[track_caller]
    pub fn on_all(&mut self, script: &str) {
        let script = script.replace("URL", ansible::guest::URL);
        for (_, guest) in &mut self.with_ansible {
            guest.sh(&script);
        }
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
        let (their_runs, (ours, results)) = thread::scope(|scope| {
            let guests = self.with_ansible.iter_mut();
            let runs = Vec::from_iter(
                guests.map(|(_, guest)| scope.spawn(|| guest.run_stub(&their_stub))),
            );
            let ours = run_compiled(&mut self.compiled, &our_stub);
            (Vec::from_iter(runs.into_iter().map(|run| run.join().unwrap())), ours)
        });
        let script = format!("{FUNCTIONS}\n{}", self.snapshot);
        let snapshot = self.compiled.run(&script).stdout;
        let our_side = format!("exit {:?}\n{}\n{snapshot}", ours.code, results.join("\n"));
        for ((release, guest), theirs) in self.with_ansible.iter_mut().zip(their_runs) {
            let their_snapshot = guest.run(&script).stdout;
            let their_results = guest.sh(ansible::TAKE_RESULTS);
            let their_side = format!("exit {:?}\n{their_results}\n{their_snapshot}", theirs.code);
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
        if ours.code != Some(0) {
            println!("all failed: {ours}");
        }
        Agreed { succeeded: ours.code == Some(0), results, snapshot }
    }
}
