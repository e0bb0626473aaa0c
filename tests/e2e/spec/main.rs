//! Reading what authors write: `check`, `expand`, `migrate`, `schema` and `completions`.

mod blueprints;
mod deliveries;
mod examples;
mod formats;
mod migrate;
mod no_proxy;
mod open_values;
mod private_keys;
mod refusals;
mod rules;
mod shared;
mod toolkit_copy;

use bootpack_tests::{Finished, author};
use serde_json::Value;

/// Runs a command on a file with this name and content.
fn run_on(command: &str, name: &str, content: impl AsRef<[u8]>, flags: &[&str]) -> Finished {
    let author = author!();
    author.write(name, content);
    author.run(&[&[command, name], flags].concat())
}

fn check(yaml: &str) -> Finished {
    run_on("check", "spec.yaml", yaml, &[])
}

#[track_caller]
fn expand(yaml: &str, flags: &[&str]) -> Value {
    run_on("expand", "spec.yaml", yaml, flags).success().json()
}

fn problems(yaml: &str) -> Vec<Value> {
    let report = run_on("check", "spec.yaml", yaml, &["--json"]).json();
    report["problems"].as_array().unwrap().clone()
}

/// The stub pins the manifest, so equal stubs mean equal bundles.
#[track_caller]
fn stub(author: &bootpack_tests::Author, spec: &str, flags: &[&str]) -> String {
    let command = ["publish", spec, "--dry-run", "--store", "gs://some-bucket"];
    author.run(&[&command, flags].concat()).success().stdout
}
