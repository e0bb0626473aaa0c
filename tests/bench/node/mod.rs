//! The start of a node with Debian's MPI, NFS and Docker, done in several ways on equal guests.

mod debian;
mod ways;
mod work;

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Mirror, tools};

use self::ways::Way;
use crate::lab::{Lab, Samples, header, rounds, row};

const ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Start {
    Stock,
    Bake,
    Baked,
    Second,
    Update,
}

struct Site {
    lab: Lab,
    _vendors: Mirror,
    rig: Rig,
}

/// With `only`, just the ways whose names hold one of those words, which helps while tuning.
pub fn run(only: &[&str]) {
    let rig = Rig::enter().expect("setup.sh builds the guest").with_disks_in(env::temp_dir());
    let _vendors = Mirror::start(&rig).expect("setup.sh builds the mirror");
    debian::start();
    let site = Site { lab: Lab::new(), _vendors, rig };
    let is_named = |way: &Way| only.is_empty() || only.iter().any(|word| way.name.contains(word));
    let mut ways = vec![ways::recorded(&site.lab, &|stub| site.record(stub))];
    ways.extend(ways::others(&site.lab).into_iter().filter(is_named));
    site.lab.limit_the_network();

    let mut samples = BTreeMap::<_, Samples>::new();
    let mut first_state = None;
    for round in 0..rounds(ROUNDS) {
        for (number, way) in ways.iter().enumerate().filter(|(_, way)| round == 0 || way.is_quick) {
            for (start, seconds, state) in site.measure(way) {
                let expected = first_state.get_or_insert(state.clone());
                let channels = if start == Start::Update { "channels=32" } else { "channels=16" };
                assert_same_work(way, &state, &expected.replace("channels=16", channels));
                samples.entry((start, number)).or_default().0.push(seconds);
            }
        }
    }
    report(&ways, &samples);
}

impl Site {
    /// Each with its seconds, and the state that the guest was left in.
    fn measure(&self, way: &Way) -> Vec<(Start, f64, String)> {
        let mut results = Vec::new();
        let mut timed = |start, guest: &mut Container, job: &str| {
            guest.boot();
            // As on a running node, this boot has had its start.
            if start == Start::Update && way.bake.is_some() {
                self.time(guest, way, &way.boot);
            }
            results.push((start, self.time(guest, way, job), guest.sh(work::STATE)));
            guest.shut_down();
        };
        let mut guest = self.stock_guest();
        (way.equip)(&guest);
        timed(Start::Stock, &mut guest, &way.boot);
        if way.is_only_for_stock {
            return results;
        }
        let mut baked = match &way.bake {
            None => guest.clone_disk(&self.rig),
            Some(bake) => {
                let mut builder = self.stock_guest();
                (way.equip)(&builder);
                timed(Start::Bake, &mut builder, bake);
                builder.clone_disk(&self.rig)
            }
        };
        baked.share(&tools::cache());
        ways::name_instance(&baked, "from-the-image");
        timed(Start::Baked, &mut baked, &way.boot);
        timed(Start::Second, &mut guest, &way.boot);
        if let Some(update) = &way.update {
            timed(Start::Update, &mut guest, update);
        }
        // The other ways bake by starting once.
        if way.bake.is_none() {
            let (_, seconds, state) = results[0].clone();
            results.push((Start::Bake, seconds, state));
        }
        results
    }

    /// Runs a stub that records, and takes its recording into the author's pins file.
    fn record(&self, stub: &str) {
        let mut guest = self.stock_guest();
        guest.boot();
        guest.write("/opt/job", stub);
        guest.sh(&format!("{}bash /opt/job; bootpack-vm recording -o /opt/tar", self.exports()));
        let file = guest.path("/opt/tar");
        self.lab.author.run(&["record", "spec.yaml", "--from", file.to_str().unwrap()]).success();
    }

    fn stock_guest(&self) -> Container {
        let guest = Container::new(&self.rig);
        guest.share(&tools::cache());
        debian::serve_to(&guest);
        // Docker and NFS cannot start in this kind of guest.
        let refuse = "/usr/sbin/policy-rc.d";
        guest.write(refuse, "#!/bin/sh\nexit 101\n");
        fs::set_permissions(guest.path(refuse), Permissions::from_mode(0o755)).unwrap();
        guest
    }

    fn exports(&self) -> String {
        let variables = self.lab.cloud.vm_env().into_iter();
        variables.map(|(name, value)| format!("export {name}={value}\n")).collect()
    }

    fn time(&self, guest: &mut Container, way: &Way, job: &str) -> f64 {
        let exports = self.exports();
        guest.write("/opt/job", job);
        guest.sh(&format!("{exports}{}\nsync", way.warm_up));
        let output = guest.sh(&format!(
            "{exports}from=$EPOCHREALTIME; bash /opt/job 2>&1; echo $from $EPOCHREALTIME"
        ));
        let (from, to) = output.lines().last().unwrap().split_once(' ').unwrap();
        let seconds = to.parse::<f64>().unwrap() - from.parse::<f64>().unwrap();
        if env::var_os("BOOTPACK_BENCH_BLAME").is_some() {
            eprintln!("{}: {seconds:.2} s\n{}", way.name, guest.run("bootpack-vm blame").stdout);
        }
        seconds
    }
}

fn assert_same_work(way: &Way, state: &str, expected: &str) {
    // The way that installs Ansible needs Python's packages for that.
    let is_compared = |line: &&str| !(way.is_only_for_stock && line.starts_with("python3"));
    let [state, expected] =
        [state, expected].map(|text| Vec::from_iter(text.lines().filter(is_compared)));
    let difference = state.iter().zip(&expected).find(|(found, wanted)| found != wanted);
    assert!(state == expected, "{} left another state: {difference:?}", way.name);
}

fn report(ways: &[Way], samples: &BTreeMap<(Start, usize), Samples>) {
    header(&["Start", "Way", "Time", "÷ bootpack with a recording (spread)"]);
    for (&(start, number), all) in samples {
        let ratio = if number == 0 { String::new() } else { all.over(&samples[&(start, 0)]) };
        let start = ["Stock image", "Bake", "Baked image", "Second boot", "Update"][start as usize];
        row(&[start, ways[number].name, &all.time(), &ratio]);
    }
}
