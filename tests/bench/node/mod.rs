//! The start of a node like the Toolkit's GPU nodes, done in several ways on equal guests.

mod ways;
mod work;

use std::collections::BTreeMap;

use bootpack_tests::cloud::Service;
use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Mirror, tools};

use self::ways::Way;
use crate::lab::{Lab, header, row, time};

const ROUNDS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Start {
    Stock,
    Baked,
    Second,
    Update,
}

struct Sample {
    seconds: f64,
    requests: usize,
    bytes: u64,
}

struct Site {
    lab: Lab,
    _mirror: Mirror,
    rig: Rig,
}

/// With `only`, just the ways whose names hold one of those words, which helps while tuning.
pub fn run(only: &[String]) {
    let rig = Rig::enter().expect("setup.sh builds the guest");
    let _mirror = Mirror::start(&rig).expect("setup.sh builds the mirror");
    let site = Site { lab: Lab::new(), _mirror, rig };
    let mut ways = ways::all(&site.lab);
    let is_named = |way: &Way| only.iter().any(|word| way.name.contains(word));
    ways.retain(|way| only.is_empty() || way.name == ways::COMPILED || is_named(way));

    let mut samples = BTreeMap::<_, Vec<_>>::new();
    let mut first_state = None;
    for round in 0..ROUNDS {
        for (number, way) in ways.iter().enumerate().filter(|(_, way)| round == 0 || way.is_quick) {
            for (start, sample, state) in site.measure(way) {
                let expected = first_state.get_or_insert(state.clone());
                let channels = if start == Start::Update { "channels=32" } else { "channels=16" };
                assert_eq!(state, expected.replace("channels=16", channels), "{}", way.name);
                samples.entry((start, number)).or_default().push(sample);
            }
        }
    }
    report(&ways, samples);
}

impl Site {
    /// Each with the state that the guest was left in.
    fn measure(&self, way: &Way) -> Vec<(Start, Sample, String)> {
        let mut results = Vec::new();
        let mut timed = |start, guest: &mut Container, job: &str| {
            guest.boot();
            results.push((start, self.time(guest, way, job), guest.sh(work::STATE)));
            guest.shut_down();
        };
        let mut guest = self.stock_guest(way);
        timed(Start::Stock, &mut guest, &way.boot);
        if way.is_only_for_stock {
            return results;
        }
        let mut baked = match &way.bake {
            None => guest.clone_disk(&self.rig),
            Some(bake) => {
                let mut builder = self.stock_guest(way);
                builder.boot();
                self.time(&mut builder, way, bake);
                builder.shut_down();
                builder.clone_disk(&self.rig)
            }
        };
        baked.share(&tools::cache());
        ways::name_instance(&baked, "from-the-image");
        timed(Start::Baked, &mut baked, &way.boot);
        timed(Start::Second, &mut guest, &way.boot);
        if let Some(update) = &way.update {
            guest.boot();
            // As on a running node, this boot has had its start.
            if way.bake.is_some() {
                self.time(&mut guest, way, &way.boot);
            }
            results.push((
                Start::Update,
                self.time(&mut guest, way, update),
                guest.sh(work::STATE),
            ));
        }
        results
    }

    fn stock_guest(&self, way: &Way) -> Container {
        let guest = Container::new(&self.rig);
        guest.share(&tools::cache());
        Mirror::serve_debian(&guest);
        (way.equip)(&guest);
        guest
    }

    fn time(&self, guest: &mut Container, way: &Way, job: &str) -> Sample {
        let cloud = &self.lab.cloud;
        let env =
            cloud.vm_env().into_iter().map(|(name, value)| format!("export {name}={value}\n"));
        let env: String = env.collect();
        guest.write("/opt/job", job);
        guest.sh(&format!("{env}{}", way.warm_up));
        cloud.clear_requests();
        let output = guest.sh(&format!(
            "{env}from=$EPOCHREALTIME; bash /opt/job 2>&1; echo $from $EPOCHREALTIME"
        ));
        if std::env::var_os("BOOTPACK_BENCH_BLAME").is_some() && way.name == ways::COMPILED {
            eprintln!("{}", guest.run("bootpack-vm blame").stdout);
        }
        let (from, to) = output.lines().last().unwrap().split_once(' ').unwrap();
        let requests = cloud.requests_to(Service::Storage);
        Sample {
            seconds: to.parse::<f64>().unwrap() - from.parse::<f64>().unwrap(),
            requests: requests.len(),
            bytes: requests.iter().map(|request| request.reply_bytes).sum(),
        }
    }
}

/// The spread of a ratio runs from the least to the most that two samples give.
fn report(ways: &[Way], mut samples: BTreeMap<(Start, usize), Vec<Sample>>) {
    samples.values_mut().for_each(|all| all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds)));
    let points = |all: &[Sample]| [0, all.len() / 2, all.len() - 1].map(|at| all[at].seconds);
    let ratio = |value: f64| format!("{value:.*}", if value < 10.0 { 2 } else { 0 });
    let compiled = ways.iter().position(|way| way.name == ways::COMPILED).unwrap();
    header(&["Start", "Way", "Time", "÷ bootpack compiled (spread)", "Storage requests", "Read"]);
    for (&(start, number), all) in &samples {
        let ([least, median, most], ours) = (points(all), points(&samples[&(start, compiled)]));
        let [low, middle, high] = [least / ours[2], median / ours[1], most / ours[0]].map(ratio);
        let start = ["Stock image", "Baked image", "Second boot", "Update"][start as usize];
        let ratio =
            if number == compiled { String::new() } else { format!("{middle} ({low} to {high})") };
        let Sample { requests, bytes, .. } = all[all.len() / 2];
        let read = match bytes >> 20 {
            0 => format!("{} KiB", bytes.div_ceil(1 << 10)),
            mebibytes => format!("{mebibytes} MiB"),
        };
        row(&[start, ways[number].name, &time(median), &ratio, &requests.to_string(), &read]);
    }
}
