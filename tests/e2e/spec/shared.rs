//! The Toolkit's public blueprints, where a copy lies beside the checkout.

use std::fs;

use bootpack_tests::{Finished, author, tools};
use serde_json::{Map, Value};

#[test]
fn public_blueprints_pass_check_and_expand_to_their_runners() {
    let Some(folder) = tools::shared("blueprints") else { return };
    let expected = fs::read(folder.join("expected.json")).unwrap();
    let expected: Map<String, Value> = serde_json::from_slice(&expected).unwrap();
    let author = author!();
    assert!(!expected.is_empty());
    for (name, modules) in &expected {
        let path = folder.join(name);
        let (path, modules) = (path.to_str().unwrap(), modules.as_object().unwrap());
        let report = author.run(&["check", path, "--json"]).success().json();
        for command in ["plan", "inspect"] {
            author.run(&[command, path]).success();
        }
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

#[test]
fn public_blueprints_migrate_by_exactly_their_diff_and_then_pass_check() {
    let Some(folder) = tools::shared("blueprints") else { return };
    let (author, mut switched) = (author!(), 0);
    for file in folder.read_dir().unwrap().map(|it| it.unwrap().path()) {
        let original = fs::read_to_string(&file).unwrap();
        if file.extension().is_none_or(|it| it != "yaml") {
            continue;
        }
        for text in [original.replace('\n', "\r\n"), original] {
            let path = author.write("it.yaml", &text);
            let diff = author.run(&["migrate", "it.yaml", "--accept-offers"]).success().stdout;
            let mut patch = author.program("patch");
            patch.args(["--binary", "--output=patched.yaml", "it.yaml"]);
            Finished::with_input(&mut patch, diff.as_bytes()).success();

            author.run(&["migrate", "it.yaml", "--accept-offers", "--write"]).success();
            let written = fs::read_to_string(&path).unwrap();
            assert_eq!(written, fs::read_to_string(author.path("patched.yaml")).unwrap());
            let removed = diff.lines().skip(2).filter(|line| line.starts_with('-'));
            removed.for_each(|line| assert!(line.contains("startup-script"), "{file:?}: {line}"));
            assert!(!written.contains("scripts/startup-script"), "{file:?}");
            switched += written.matches("source: ./bootpack").count();

            author.run(&["check", "it.yaml"]).success().never_says("packer-needs-image-stage");
            let again = author.run(&["migrate", "it.yaml", "--accept-offers", "--write"]).success();
            assert_eq!((again.stdout.as_str(), fs::read_to_string(&path).unwrap()), ("", written));
        }
    }
    assert!(switched > 2);
}
