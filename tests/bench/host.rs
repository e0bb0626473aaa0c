//! The author's side: `check`, `publish`, and the size of what is published.

use std::fs;
use std::time::Instant;

use bootpack_tests::cloud::Service;
use bootpack_tests::tools;
use serde_json::Value;

use crate::lab::{Lab, STORE, header, in_turns, row, time};
use crate::{boot, large};

pub fn run() {
    // The disk may still be discarding the files of an earlier part.
    nix::unistd::sync();
    header(&["`publish`", "Time", "Peak memory", "Again, unchanged", "Uploads then"]);
    for count in [100, 1000, 10_000] {
        publish(&format!("{count} runners"), |_| boot::spec(&boot::scripts(count)));
    }
    for mebibytes in [256, 1024] {
        publish(&format!("A file of {mebibytes} MiB"), |lab| large::data_spec(lab, mebibytes));
    }

    let lab = Lab::new();
    header(&["Other", "Measured"]);
    let stub = lab.author.publish("{}", &["--store", STORE]);
    let size = stub.split_once(" size=").unwrap().1.split(' ').next().unwrap();
    row(&["`bootpack-vm`", &format!("{:.2} MiB", size.parse::<f64>().unwrap() / (1 << 20) as f64)]);
    row(&["The stub", &format!("{} bytes", stub.len())]);
    check(&lab);
}

fn publish(name: &str, spec: impl Fn(&Lab) -> Value) {
    let lab = Lab::new();
    lab.author.write("spec.json", spec(&lab).to_string());
    let first = lab.cost(&["publish", "spec.json", "--store", STORE]);
    lab.cloud.clear_requests();
    let second = lab.cost(&["publish", "spec.json", "--store", STORE]);
    let uploads =
        lab.cloud.requests_to(Service::Storage).iter().filter(|it| it.method != "GET").count();
    let memory = format!("{} MiB", first.mebibytes);
    row(&[name, &time(first.seconds), &memory, &time(second.seconds), &uploads.to_string()]);
}

/// The public blueprints are not part of the project, so this runs only where they lie beside it.
fn check(lab: &Lab) {
    let Ok(blueprints) = fs::read_dir(tools::checkout().join("../shared/blueprints")) else {
        return;
    };
    let largest =
        blueprints.flatten().max_by_key(|entry| entry.metadata().unwrap().len()).unwrap().path();
    let timed = |args: &[&str]| {
        let started = Instant::now();
        lab.author.run(args).success();
        started.elapsed().as_secs_f64()
    };
    let [check, version] = in_turns(
        201,
        [&|| timed(&["check", largest.to_str().unwrap()]), &|| timed(&["--version"])],
    );
    let name = format!("`check` of `{}`", largest.file_name().unwrap().display());
    row(&[&name, &format!("{}, {} × `bootpack --version`", check.time(), check.over(&version))]);
}
