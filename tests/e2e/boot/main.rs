//! From a spec to a booted machine: the real compiler, stub and static binary together.

mod bundle;
mod frozen;
mod keys;
mod runners;
mod stub;
mod tls;
mod trial;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::runner::shell;
use bootpack_tests::{Author, Machine, author};
use serde_json::Value;

/// An author, a fake cloud with the bucket `site`, and a VM in it that does not wait to retry.
struct Site {
    cloud: Cloud,
    author: Author,
    machine: Machine,
}

impl Site {
    const FOLDER: &str = "gs://site/default/default";

    fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let mut machine = Machine::start(cloud.vm_env());
        machine.set_env("BOOTPACK_RETRY_SECONDS", "0");
        Self { author: author!(cloud.author_env()), machine, cloud }
    }

    fn publish(&self, spec: &Value) -> String {
        self.author.publish(&spec.to_string(), &["--store", "gs://site"])
    }
}

/// The value of one of a stub's variables.
fn pinned<'a>(stub: &'a str, name: &str) -> &'a str {
    let (_, rest) = stub.split_once(&format!("{name}=")).unwrap();
    rest.split_whitespace().next().unwrap()
}
