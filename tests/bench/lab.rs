//! What every measurement uses: a fake cloud, machines on the real disk, and timing.

use std::env;

use bootpack_tests::cloud::{Cloud, Service};
use bootpack_tests::{Author, Machine, author};
use serde_json::Value;

pub const STORE: &str = "gs://bench";

/// The start of a script that defines `get OBJECT FILE`, with the VM's token.
pub const CURL: &str = r#"
token=$(curl -sf -H 'Metadata-Flavor: Google' "http://$GCE_METADATA_HOST/computeMetadata/v1/instance/service-accounts/default/token")
[[ $token =~ \"access_token\":\ *\"([^\"]+) ]]
token=${BASH_REMATCH[1]}
get() { curl -sf -H "Authorization: Bearer $token" -o "$2" "$STORAGE_EMULATOR_HOST/storage/v1/b/bench/o/$1?alt=media"; }
"#;

/// Leaves a machine as if bootpack had never run on it.
pub const FORGET_BOOTPACK: &str = "rm -rf /var/{lib,log}/bootpack /run/{bootpack,startup_script_msg} \
    /usr/local/sbin/bootpack-vm /usr/bin/bootpack-vm /etc/profile.d/bootpack*";

pub struct Lab {
    pub cloud: Cloud,
    pub author: Author,
}

/// One way to do a job, on a machine of its own.
pub struct Contender {
    pub machine: Machine,
    /// Run before each sample, off the clock.
    pub reset: String,
}

impl Lab {
    pub fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("bench");
        Self { author: author!(cloud.author_env()), cloud }
    }

    pub fn contender(&self, script: &str, reset: &str) -> Contender {
        let machine = Machine::start_in(&env::temp_dir(), self.cloud.vm_env());
        machine.write("/opt/job", script);
        Contender { machine, reset: reset.to_owned() }
    }

    pub fn bootpack(&self, spec: &Value, reset: &str) -> Contender {
        self.contender(&self.author.publish(&spec.to_string(), &["--store", STORE]), reset)
    }

    pub fn storage_requests(&self, contender: &Contender) -> usize {
        self.cloud.clear_requests();
        contender.sample("");
        self.cloud.requests_to(Service::Storage).len()
    }
}

impl Contender {
    /// Seconds that the job took, by a clock inside the machine. Its output must end a line with
    /// `proof`, so that a job which did nothing cannot win.
    pub fn sample(&self, proof: &str) -> f64 {
        let script = format!(
            "{}\nsync\nfrom=$EPOCHREALTIME; bash /opt/job || exit; echo; echo $from $EPOCHREALTIME",
            self.reset
        );
        let output = self.machine.sh(&script).success().says(&format!("{proof}\n")).stdout;
        let (from, to) = output.lines().last().unwrap().split_once(' ').unwrap();
        to.parse::<f64>().unwrap() - from.parse::<f64>().unwrap()
    }

    /// The job's peak memory, and how much it wrote to disk.
    pub fn footprint(&self) -> (String, String) {
        let script = format!("{}; /usr/bin/time -f '%M %O' bash /opt/job", self.reset);
        let report = self.machine.sh(&script).success().stderr;
        let (kibibytes, blocks) = report.lines().last().unwrap().split_once(' ').unwrap();
        let mebibytes = |number: &str, in_one: f64| {
            format!("{:.0} MiB", number.parse::<f64>().unwrap() / in_one)
        };
        (mebibytes(kibibytes, 1024.0), mebibytes(blocks, 2048.0))
    }
}

/// Each job's median over `rounds`, taken in turns so that all meet the same noise.
pub fn medians<const N: usize>(rounds: usize, jobs: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        samples.iter_mut().zip(jobs).for_each(|(samples, job)| samples.push(job()));
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[rounds / 2]
    })
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}

pub fn header(columns: &[&str]) {
    println!();
    row(columns);
    row(&vec!["---"; columns.len()]);
}

pub fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}
