//! The examples, the schema and the completions.

use std::fs;

use bootpack_tests::{Finished, author, tools};

use crate::stub;

fn examples() -> Vec<String> {
    let files = fs::read_dir(tools::checkout().join("examples")).unwrap();
    let paths = files.map(|file| file.unwrap().path().to_str().unwrap().to_owned());
    paths
        .filter(|path| [".yaml", ".json", ".tfvars"].iter().any(|end| path.ends_with(end)))
        .collect()
}

#[test]
fn every_example_compiles_without_warnings_and_survives_expand() {
    let author = author!();
    assert!(examples().len() >= 5);
    for path in examples() {
        let report = author.run(&["check", &path, "--json"]).success().json();
        assert_eq!(report["problems"], serde_json::json!([]), "{path}");
        let ids = report["modules"].as_array().unwrap().iter().map(|id| id.as_str().unwrap());
        let mut choices: Vec<_> = ids.map(|id| vec!["--module", id]).collect();
        if choices.is_empty() {
            choices.push(Vec::new());
        }
        for flags in choices {
            let expanded = author.run(&[&["expand", &path], &flags[..]].concat()).success();
            author.write("expanded.json", expanded.stdout);
            assert_eq!(stub(&author, "expanded.json", &[]), stub(&author, &path, &flags), "{path}");
        }
    }
}

#[test]
fn the_schema_accepts_specs_and_refuses_mistakes() {
    let Some(validator) = tools::cached("jsonschema/bin/check-jsonschema") else { return };
    let author = author!();
    author.write("schema.json", author.run(&["schema"]).success().stdout);
    let validate = |files: &[String]| {
        Finished::of(author.program(&validator).args(["--schemafile", "schema.json"]).args(files))
    };
    let mut specs = examples();
    specs.retain(|path| {
        !path.ends_with(".tfvars") && !fs::read_to_string(path).unwrap().contains("blueprint_name")
    });
    let absent =
        author.write("absent.yaml", "runners: [{type: data, destination: /a, state: absent}]");
    specs.push(absent.display().to_string());
    validate(&specs).success();

    let mistakes = [
        "regoin: a",
        "docker: {enable: true}",
        "runners: [{type: bash, destination: a, content: b}]",
        "runners: [[{type: shell, destination: a, content: b, source: c}]]",
    ];
    let write = |(index, text)| author.write(&format!("{index}.yaml"), text).display().to_string();
    let files: Vec<_> = mistakes.into_iter().enumerate().map(write).collect();
    files.iter().fold(validate(&files).failure(), |told, file| told.says(file));
}

#[test]
fn the_module_has_the_version_of_the_program() {
    let versions = fs::read_to_string(tools::checkout().join("terraform/versions.tf")).unwrap();
    assert!(versions.contains(&format!("\"{}\"", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn bash_completes_commands_and_flags() {
    let author = author!();
    author.write("complete.bash", author.run(&["completions", "bash"]).success().stdout);
    let complete = |words: &str| {
        let script = format!(
            r#". ./complete.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _bootpack bootpack "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        );
        Finished::of(author.program("bash").args(["-c", &script])).success().stdout
    };
    assert_eq!(complete("bootpack exp"), "expand\n");
    assert_eq!(complete("bootpack check --dep"), "--deployment-file\n");
}
