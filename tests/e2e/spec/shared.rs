//! The Toolkit's public blueprints, where a copy lies beside the checkout.

use std::fs;
use std::io::{self, Write};

use bootpack_tests::{author, tools};
use serde_json::{Map, Value};

#[test]
fn public_blueprints_pass_check_and_expand_to_their_runners() {
    let folder = tools::checkout().join("../shared/blueprints");
    let Ok(expected) = fs::read(folder.join("expected.json")) else {
        // Past the harness's capture. No set-up installs them, so CI may lack them too.
        let test = "shared::public_blueprints_pass_check_and_expand_to_their_runners";
        return writeln!(io::stderr(), "SKIPPED {test}: ../shared/blueprints is not there")
            .unwrap();
    };
    let expected: Map<String, Value> = serde_json::from_slice(&expected).unwrap();
    let author = author!();
    assert!(!expected.is_empty());
    for (name, modules) in &expected {
        let path = folder.join(name);
        let (path, modules) = (path.to_str().unwrap(), modules.as_object().unwrap());
        let report = author.run(&["check", path, "--json"]).success().json();
        for (id, runners) in modules {
            assert!(
                report["modules"].as_array().unwrap().contains(&id.as_str().into()),
                "{name}: {id}"
            );
            let expanded =
                author.run(&["expand", path, "--module", id, "--vars", "project_id=demo"]);
            let Some(runners) = runners.as_array() else {
                expanded.failure().says("is open");
                continue;
            };
            let expanded = expanded.success().json();
            let summary = |runners: &[Value]| -> Vec<_> {
                let keys = ["type", "destination", "content"];
                runners.iter().map(|runner| keys.map(|key| runner[key].clone())).collect()
            };
            let found = expanded["runners"].as_array().unwrap();
            assert_eq!(summary(found), summary(runners), "{name}: {id}");
        }
    }
}
