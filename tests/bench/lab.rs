//! What every measurement uses: a fake cloud, machines on the real disk, and timing.

use std::env;
use std::time::{Duration, Instant};

use bootpack_tests::cloud::{Cloud, Effect, Fault, Service};
use bootpack_tests::{Author, Finished, Machine, author};
use serde_json::Value;

pub const STORE: &str = "gs://bench";
/// What the bucket and the package mirror add to each reply, and their bytes a second on each connection.
pub const DELAY: Duration = Duration::from_millis(20);
pub const RATE: u64 = 50_000_000;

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

/// What one command of `bootpack` took.
pub struct Cost {
    pub seconds: f64,
    pub mebibytes: u64,
    pub output: String,
}

/// The seconds that one job took in each round.
#[derive(Default)]
pub struct Samples(pub Vec<f64>);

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

    pub fn limit_the_network(&self) {
        self.cloud.inject(Fault::new(Effect::Latency(DELAY)));
        self.cloud.inject(Fault::new(Effect::Throttle(RATE)));
    }

    /// How many requests the job makes of Cloud Storage, and how many bytes it reads.
    pub fn traffic(&self, contender: &Contender) -> (usize, u64) {
        self.cloud.clear_requests();
        contender.sample("");
        let requests = self.cloud.requests_to(Service::Storage);
        (requests.len(), requests.iter().map(|request| request.reply_bytes).sum())
    }

    /// Runs `bootpack` in the author's folder.
    pub fn cost(&self, args: &[&str]) -> Cost {
        self.cost_of(env!("CARGO_BIN_EXE_bootpack"), args)
    }

    pub fn cost_of(&self, program: &str, args: &[&str]) -> Cost {
        let mut command = self.author.program("/usr/bin/time");
        command.args(["-f", "%M", program]).args(args);
        let started = Instant::now();
        let finished = Finished::of(&mut command).success();
        let seconds = started.elapsed().as_secs_f64();
        let kibibytes: u64 = finished.stderr.lines().last().unwrap().parse().unwrap();
        Cost { seconds, mebibytes: kibibytes >> 10, output: finished.stdout }
    }
}

impl Contender {
    /// Seconds that the job took, by a clock inside the machine. Its output must end a line with
    /// `proof`, so that a job which did nothing cannot win.
    pub fn sample(&self, proof: &str) -> f64 {
        self.time(&self.reset, "bash /opt/job", proof)
    }

    /// The same for another command on its machine.
    pub fn time(&self, reset: &str, command: &str, proof: &str) -> f64 {
        let script = format!(
            "{reset}\nsync\nfrom=$EPOCHREALTIME; {command} || exit; echo; echo $from $EPOCHREALTIME"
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

impl Samples {
    pub fn median(&self) -> f64 {
        self.least_median_most()[1]
    }

    pub fn time(&self) -> String {
        time(self.median())
    }

    /// The median of the rounds' ratios, with the least and the most of them.
    pub fn over(&self, other: &Self) -> String {
        let ratios = Self(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect());
        let shown = |ratio: f64| format!("{ratio:.*}", if ratio < 10.0 { 2 } else { 0 });
        let [least, median, most] = ratios.least_median_most().map(shown);
        if ratios.0.len() == 1 { median } else { format!("{median} ({least} to {most})") }
    }

    fn least_median_most(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [0, sorted.len() / 2, sorted.len() - 1].map(|at| sorted[at])
    }
}

/// `usual`, unless `BOOTPACK_BENCH_ROUNDS` asks for another number.
pub fn rounds(usual: usize) -> usize {
    env::var("BOOTPACK_BENCH_ROUNDS").map_or(usual, |number| number.parse().unwrap())
}

/// The jobs take turns, so that all meet the same noise.
pub fn in_turns<const N: usize>(usual_rounds: usize, jobs: [&dyn Fn() -> f64; N]) -> [Samples; N] {
    let mut samples = jobs.map(|_| Samples::default());
    for _ in 0..rounds(usual_rounds) {
        samples.iter_mut().zip(jobs).for_each(|(samples, job)| samples.0.push(job()));
    }
    samples
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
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
