//! Remote sources, archives, large trees, and the runner keys that say who and when.

mod archives;
mod downloads;
mod large_files;
mod pins;
mod trees;
mod who_and_when;

use bootpack_tests::cloud::{Cloud, Service};
use bootpack_tests::{Author, Finished, Machine, author};
use serde_json::{Value, json};

const FOLDER: &str = "gs://site/default/default";

/// An author, and a fake cloud with the bucket `site`.
struct Site {
    cloud: Cloud,
    author: Author,
}

impl Site {
    fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        Self { author: author!(cloud.author_env()), cloud }
    }

    /// It does not wait to retry.
    fn machine(&self) -> Machine {
        let mut machine = Machine::start(self.cloud.vm_env());
        machine.set_env("BOOTPACK_RETRY_SECONDS", "0");
        machine
    }

    fn write_spec(&self, runners: Value) {
        let spec = json!({"gcs_bucket_path": "gs://site", "runners": runners});
        self.author.write("spec.yaml", spec.to_string());
    }

    fn write_compiling_spec(&self, runners: Value) {
        let spec = json!({
            "gcs_bucket_path": "gs://site",
            "compile_playbooks": true,
            "base": "debian@12",
            "runners": runners,
        });
        self.author.write("spec.yaml", spec.to_string());
    }

    /// Runs a command on `spec.yaml`.
    fn run(&self, command: &str) -> Finished {
        self.author.run(&[command, "spec.yaml"])
    }

    /// Also saves the stub as `stub.sh`.
    #[track_caller]
    fn publish(&self, runners: Value) -> String {
        self.write_spec(runners);
        let stub = self.run("publish").success().stdout;
        self.author.write("stub.sh", &stub);
        stub
    }

    /// Runs bash in the author's folder.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut bash = self.author.program("bash");
        Finished::of(bash.env("LC_ALL", "C.UTF-8").args(["-euo", "pipefail", "-c", script]))
            .success()
            .stdout
    }

    /// Of the one bundle in the bucket.
    fn manifest(&self) -> Vec<u8> {
        let url = self.cloud.list(FOLDER).into_iter().find(|url| url.ends_with("manifest.json"));
        self.cloud.get(&url.unwrap()).unwrap()
    }

    fn empty_the_cache(&self) {
        self.sh("rm -r .cache/bootpack");
    }

    /// How many requests Cloud Storage got while `work` ran, and how many bytes it sent.
    fn traffic(&self, work: impl FnOnce()) -> (usize, u64) {
        self.cloud.clear_requests();
        work();
        let requests = self.cloud.requests_to(Service::Storage);
        (requests.len(), requests.iter().map(|it| it.reply_bytes).sum())
    }
}

fn playbook(tasks: Value) -> Value {
    let plays = json!([{"hosts": "all", "tasks": tasks}]);
    json!({"type": "ansible-local", "destination": "p.yml", "content": plays.to_string()})
}

fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// A command that prints all that a tree's copy must have in common with it.
fn listing(folder: &str) -> String {
    format!(
        "cd {folder} && export LC_ALL=C && find . -mindepth 1 -printf '%p %y %m %l\\n' | sort && \
         find . -type f -exec sha256sum {{}} + | sort"
    )
}
