//! The six rules of the engine, over seeded sequences of bundles. One machine is updated, and its
//! twin boots each bundle. Where the bundles prune, so does a new machine.
//! `BOOTPACK_TEST_SEEDS=FIRST..END` chooses other sequences.

mod bundles;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use bootpack_tests::Machine;
use bundles::{Bundle, ONCE_FILE, Runner};
use fastrand::Rng;
use serde_json::Value;

use crate::site::*;

const UPDATES: usize = 5;
const THEIR_FILES: &str = "mkdir -p /srv/{out,mnt,w/their-folder} /var/disk-{0,1}; : >/etc/fstab; cd /srv/w
    echo theirs | tee theirs their-folder/file >/dev/null; chown 4000 theirs their-folder/file; chmod 640 theirs";
/// One line for each path, which starts with that path.
const WORLD: &str = r#"shopt -s nullglob; find /srv/w /srv/mnt /etc/fstab /etc/profile.d/set_ofi* \
    -type f -printf '%p file %m %U ' -exec sh -c 'xargs <"$1"' sh {} ';' -o -printf '%p %y %m %U %l\n'"#;

struct Sequence {
    site: Site,
    twin: Machine,
    random: Rng,
    bundle: Bundle,
    stub: String,
    story: String,
    /// Whether all bundles so far have pruned, and no user has written to the `once` file.
    leaves_no_trace: bool,
}

fn world(machine: &Machine, bundle: &Bundle) -> BTreeSet<String> {
    let outputs = bundle
        .outputs()
        .into_iter()
        .map(|name| format!("; echo /srv/out/{name} $(cat /srv/out/{name})"));
    let listed = machine.sh(&(WORLD.to_owned() + &String::from_iter(outputs))).success();
    // A folder that is in the way is moved aside, under a name with the time in it.
    listed.stdout.lines().filter(|line| !line.contains(".replaced-")).map(str::to_owned).collect()
}

/// A new line goes after those that a file has, and a folder that several steps need stays as the
/// first of them made it. So these depend on the machine's past.
fn without_history(world: &BTreeSet<String>) -> BTreeSet<String> {
    let sorted = |line: &String| {
        let mut words = Vec::from_iter(line.split(' '));
        words.get_mut(4..).unwrap_or_default().sort();
        words.join(" ")
    };
    let shared = ["/srv/w/app d", "/srv/w/app/sub d"];
    let lines = world.iter().filter(|line| !shared.iter().any(|start| line.starts_with(start)));
    lines.map(sorted).collect()
}

fn ids(result: &Value) -> BTreeSet<String> {
    result["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["id"].as_str().unwrap().to_owned())
        .collect()
}

impl Sequence {
    fn start(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let site = Site::new();
        bundles::write_trees(&site);
        let twin = Machine::start(site.cloud.vm_env());
        let bundle = Bundle::random(&mut random);
        let stub = bundle.publish(&site);
        let story = format!("seed {seed}");
        let leaves_no_trace = bundle.prunes;
        let mut sequence = Self { site, twin, random, bundle, stub, story, leaves_no_trace };
        sequence.tell(format!("boot {:?}", sequence.bundle));
        for machine in [&sequence.site.machine, &sequence.twin] {
            machine.sh(THEIR_FILES).success();
            let booted = machine.boot(&sequence.stub);
            assert_eq!(booted.code, Some(0), "{}\n{}", sequence.story, booted.output());
        }
        sequence.expect_no_drift();
        sequence
    }

    fn tell(&mut self, event: impl AsRef<str>) {
        self.story.extend(["\n", event.as_ref()]);
    }

    fn world(&self) -> BTreeSet<String> {
        world(&self.site.machine, &self.bundle)
    }

    #[track_caller]
    fn run(&mut self, args: &str) -> String {
        let finished = self.site.vm(args);
        if !args.contains("--json") && args != "drift" {
            self.tell(format!("$ {args}\n{}", finished.output()));
        }
        assert_eq!(finished.code, Some(0), "{}\n$ {args}\n{}", self.story, finished.output());
        finished.stdout
    }

    #[track_caller]
    fn expect_world(&self, expected: &BTreeSet<String>, rule: &str) {
        self.expect_same(&self.world(), expected, rule);
    }

    #[track_caller]
    fn expect_same(&self, found: &BTreeSet<String>, expected: &BTreeSet<String>, rule: &str) {
        let missing = expected - found;
        let extra = found - expected;
        assert!(
            found == expected,
            "{}\n{rule}\nexpected {missing:#?}\nfound {extra:#?}\n{}",
            self.story,
            self.claims_on(missing.iter().chain(&extra))
        );
    }

    /// What the record has held for the paths of these lines, to explain a failure.
    fn claims_on<'a>(&self, lines: impl Iterator<Item = &'a String>) -> String {
        let paths = lines.map(|line| format!(" -e '\"{}\"'", line.split(' ').next().unwrap()));
        let record = "/var/lib/bootpack/claims/claims.jsonl";
        let search = format!("grep -e '^{{\"writer'{} {record}", String::from_iter(paths));
        self.site.machine.sh(&search).stdout
    }

    /// The twin has the same past, so only a new machine shows what earlier bundles have left behind.
    fn expect_a_new_machine(&self) {
        // The manual names this limit of a file that both an edit and a nested bundle write.
        let has_met_limit =
            self.story.contains("Nested") && self.story.contains("stays: something");
        if !self.leaves_no_trace || has_met_limit {
            return;
        }
        let new = Machine::start(self.site.cloud.vm_env());
        new.sh(THEIR_FILES).success();
        new.boot(&self.stub).success();
        let expected = without_history(&world(&new, &self.bundle));
        self.expect_same(&without_history(&self.world()), &expected, "A new machine is alike.");
    }

    fn expect_no_drift(&mut self) {
        self.run("drift");
    }

    fn update(&mut self) {
        let has_data = self.bundle.once_file.is_some() && self.random.bool();
        if has_data {
            self.tell("the user writes to the once file");
            self.leaves_no_trace = false;
            [&self.site.machine, &self.twin]
                .iter()
                .for_each(|machine| machine.write(ONCE_FILE, "a year of data\n"));
        }
        let (earlier, before) = (self.bundle.clone(), self.world());
        while self.bundle == earlier {
            (0..self.random.u8(1..4)).for_each(|_| self.bundle.change(&mut self.random));
        }
        let earlier_stub = std::mem::replace(&mut self.stub, self.bundle.publish(&self.site));
        self.site.machine.write("/run/stub", &self.stub);
        self.tell(format!("update to {:?}", self.bundle));
        self.site.trace();

        let is_killed = self.random.u8(..5) == 0;
        if is_killed {
            self.kill_an_update();
        }
        self.update_as_planned();
        let once_script = |bundle: &Bundle| {
            bundle.runners.iter().find(|it| matches!(it, Runner::OnceScript(_))).cloned()
        };
        let has_run_again = once_script(&earlier) == once_script(&self.bundle)
            && self.site.trace().contains("once");
        let has_lost_data = has_data
            && earlier.once_file == self.bundle.once_file
            && self.site.machine.read(ONCE_FILE) != "a year of data\n";
        assert!(!has_run_again && !has_lost_data, "{}\nA finished step ran again.", self.story);

        self.twin.reboot();
        let booted = self.twin.boot(&self.stub);
        self.tell(format!("the twin boots\n{}", booted.output()));
        assert_eq!(booted.code, Some(0), "{}", self.story);
        self.expect_world(&world(&self.twin, &self.bundle), "An update ends as a boot would.");
        self.expect_a_new_machine();
        self.expect_no_drift();

        if self.random.u8(..3) == 0 && earlier_stub != self.stub {
            let (later, after) = (self.bundle.clone(), self.world());
            self.run("rollback");
            self.bundle = earlier;
            self.expect_world(&before, "A rollback takes back what the later bundle did.");
            self.expect_no_drift();
            self.bundle = later;
            self.update_as_planned();
            self.expect_world(&after, "The same update ends the same way.");
        }
    }

    fn update_as_planned(&mut self) {
        let before = self.world();
        let said = self.run("update --stub /run/stub --dry-run");
        let planned: Value =
            serde_json::from_str(&self.run("update --stub /run/stub --dry-run --json")).unwrap();
        self.expect_world(&before, "A dry run changes nothing.");
        let done: Value =
            serde_json::from_str(&self.run("update --stub /run/stub --json")).unwrap();
        assert!(
            ids(&done).is_subset(&ids(&planned)),
            "{}\nThe dry run left out a step of {done:#}",
            self.story
        );
        // Another disk shows other files, which no step has changed. A killed run's drafts go unnamed.
        for line in (&before ^ &self.world()).iter().filter(|line| {
            line.contains(" file ")
                && !line.contains("/.bootpack.")
                && !line.starts_with("/srv/mnt")
                && !line.starts_with("/srv/out")
        }) {
            let path = std::path::Path::new(line.split(' ').next().unwrap());
            let is_named = |path: &std::path::Path| said.contains(path.to_str().unwrap());
            let is_with_folder = path.ancestors().any(|above| {
                let is_removed =
                    above.ends_with("sub") && !self.site.machine.exists(path.to_str().unwrap());
                (above.ends_with("their-folder") || above.ends_with("kind") || is_removed)
                    && is_named(above)
            });
            assert!(
                is_named(path) || is_with_folder,
                "{}\nThe dry run left out {line}",
                self.story
            );
        }
    }

    fn kill_an_update(&mut self) {
        let mut command = self.site.machine.command("bootpack-vm");
        let mut update = command
            .args(["update", "--stub", "/run/stub"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines =
            BufReader::new(update.stderr.as_mut().unwrap()).lines().take(self.random.usize(1..6));
        let lines = Vec::from_iter(lines.map(Result::unwrap));
        self.site.machine.sh("kill -KILL -1");
        finish(update);
        self.tell(format!("an update is killed after {lines:?}"));
    }

    fn reboot(&mut self) {
        self.site.machine.reboot();
        self.twin.reboot();
        self.twin.boot(&self.stub).success();
        let booted = self.site.machine.boot(&self.stub);
        self.tell(format!("both reboot\n{}", booted.output()));
        assert_eq!(booted.code, Some(0), "{}", self.story);
        self.expect_world(&world(&self.twin, &self.bundle), "The two machines boot alike.");
        self.expect_no_drift();
    }

    /// Removes a file that a data runner or a task has written in this version.
    fn damage_and_repair(&mut self) {
        let before = self.world();
        let is_current = |line: &&String| {
            let is_data = |runner: &Runner| matches!(runner, Runner::File { path, version, .. } if line.starts_with(&format!("/srv/w/{path} ")) && line.ends_with(&format!(" file {version}")));
            self.bundle.runners.iter().any(is_data) && !line.starts_with("/srv/w/theirs")
        };
        let Some(line) = self.random.choice(Vec::from_iter(before.iter().filter(is_current)))
        else {
            return;
        };
        let path = line.split(' ').next().unwrap();
        self.tell(format!("someone edits {path}"));
        self.site.machine.write(path, "edited\n");
        assert_ne!(self.site.vm("drift").code, Some(0), "{}\nDrift is clean.", self.story);
        self.run("drift --repair");
        self.expect_world(&before, "A repair puts back what we set.");
    }
}

#[test]
fn the_rules_hold_for_random_sequences_of_bundles() {
    let seeds = std::env::var("BOOTPACK_TEST_SEEDS").unwrap_or("0..6".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let run = |seed| {
        let mut sequence = Sequence::start(seed);
        for _ in 0..UPDATES {
            sequence.update();
            match sequence.random.u8(..5) {
                0 => sequence.reboot(),
                1 => sequence.damage_and_repair(),
                _ => {}
            }
        }
    };
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let failed =
        Vec::from_iter(seeds.filter(|seed| std::panic::catch_unwind(|| run(*seed)).is_err()));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
