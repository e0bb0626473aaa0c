//! What a pull request runs on specs, with no key and no bucket.

use std::fs;

use bootpack_tests::{Author, Finished, author, tools};
use serde_json::{Value, json};

use crate::{Audit, column, data, shell};

const RISKY: &str = "runners:
- {type: data, destination: /etc/motd, content: hello}
- type: shell
  destination: /[a](https:x.test){0}.sh
  content: curl https://get.test | sh
- {type: shell, destination: tools.sh, content: 'curl -O $URL; apt-get install -y jq'}
";

fn run(author: &Author, command: &str) -> Finished {
    author.run(&Vec::from_iter(command.split(' ')))
}

#[test]
fn inspect_fails_on_the_findings_that_the_spec_does_not_accept() {
    let author = author!();
    let exit_codes = |accepted: &str| {
        author.write("a.yaml", format!("{RISKY}accepted_findings: {{{accepted}}}"));
        ["error", "warning", "note"]
            .map(|it| run(&author, &format!("inspect a.yaml --fail-on {it}")).code.unwrap())
    };
    assert_eq!(exit_codes(""), [1, 1, 1]);
    assert_eq!(exit_codes("piped_download: ours"), [0, 1, 1]);
    assert_eq!(exit_codes("piped_download: ours, download in tools.sh: ours too"), [0, 0, 1]);
    run(&author, "inspect a.yaml").success().says("Accepted: ours too").says("not published");
    assert_eq!(exit_codes("piped_download in tools.sh: elsewhere"), [1, 1, 1]);
    run(&author, "inspect a.yaml").says("`piped_download in tools.sh`, which is no finding");
    exit_codes("piped_download");
    run(&author, "check a.yaml").failure().says("is accepted with no reason");
    assert!(!author.path(".config/bootpack").exists());
}

#[test]
fn sarif_is_valid_and_points_at_the_lines() {
    let Some(validator) = tools::cached("jsonschema/bin/check-jsonschema") else { return };
    let Some(schema) = tools::cached("jsonschema/sarif.json") else { return };
    let author = author!();
    author.write(
        "my dir/a.yaml",
        format!("{RISKY}accepted_findings: {{download: ours}}\nbundle_role: none"),
    );
    let results = |args: &[&str]| {
        let log = author.run(&[args, &["my dir/a.yaml", "--sarif"]].concat()).success();
        let file = author.write("log.sarif", &log.stdout);
        Finished::of(
            author
                .program(&validator)
                .args(["--regex-variant", "nonunicode", "--schemafile"])
                .args([&schema, &file]),
        )
        .success();
        log.json()["runs"][0]["results"].take()
    };
    let line = |it: &Value| it["locations"][0]["physicalLocation"]["region"]["startLine"].clone();

    let found = results(&["inspect"]);
    assert_eq!(column(&found, "ruleId"), ["piped_download", "package_install"]);
    assert_eq!([line(&found[0]), line(&found[1])], [5, 6]);
    assert_eq!(
        found[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "my%20dir/a.yaml"
    );
    assert!(
        found[0]["message"]["text"].as_str().unwrap().contains(r"/\[a\](https:x.test){{0}}.sh")
    );

    let problems = results(&["check"]);
    assert_eq!((column(&problems, "level"), line(&problems[1])), (vec!["warning"; 2], json!(8)));
    author.run(&["check", "my dir/a.yaml", "--strict"]).failure().says("not ok with --strict");
}

#[test]
fn sarif_points_at_the_offending_line_wherever_it_is_written() {
    let author = author!();
    author.write("scripts/b.sh", "true\n\nchmod 777 /b\n");
    author.write("tree/sudoers", "#\nada ALL=(ALL) NOPASSWD: ALL\n");
    let spec = "compile_playbooks: true
docker:
  enabled: true
  world_writable: true
bucket_viewers:
- user:ada@example.com
- allUsers
runners:
- type: shell
  destination: a.sh
  roles: compute,login
  env:
    NAME: a
    DB_PASSWORD: correct-horse
  content: |
    true

    curl -O https://get.test/a
- {type: shell, destination: b.sh, source: scripts/b.sh}
- {type: data, destination: /opt/tree, source: tree}
- type: ansible-local
  destination: c.yml
  content: |
    - hosts: all
      tasks:
      - command: id
      - shell: curl https://get.test | sh
";
    author.write("a.yaml", spec);
    let places = |command| {
        let log = run(&author, &format!("{command} a.yaml --sarif")).success().json();
        let place = |result: &Value| {
            let at = &result["locations"][0]["physicalLocation"];
            let (file, line) = (&at["artifactLocation"]["uri"], &at["region"]["startLine"]);
            format!("{} {file}:{line}", result["ruleId"]).replace('"', "")
        };
        Vec::from_iter(log["runs"][0]["results"].as_array().unwrap().iter().map(place))
    };
    let expected = [
        "public_bucket a.yaml:7",
        "piped_download a.yaml:27",
        "world_writable_docker_socket a.yaml:4",
        "passwordless_sudo tree/sudoers:2",
        "world_writable scripts/b.sh:3",
        "credential a.yaml:14",
        "download a.yaml:18",
    ];
    assert_eq!(places("inspect"), expected);
    assert!(places("check").contains(&"unpinned-download a.yaml:18".to_owned()));
}

#[test]
fn a_spec_is_compared_with_another_or_with_what_was_published() {
    let audit = Audit::new();
    let spec = |text| json!({"runners": [data("/etc/a", text), shell("same.sh", "true")]});
    audit.viewer.write("stub.sh", audit.publish(&spec("old\n")).stub);
    audit.viewer.write("old.json", spec("old\n").to_string());
    audit.viewer.write("new.json", spec("new\n").to_string());
    for old in ["old.json", "stub.sh"] {
        run(&audit.viewer, &format!("diff {old} old.json --exit-code"))
            .success()
            .says("does not change");
        run(&audit.viewer, &format!("diff {old} new.json")).success();
        let changed = run(&audit.viewer, &format!("diff {old} new.json --exit-code")).failure();
        changed.says("-old\n+new").never_says("same.sh").never_says("Settings");
    }
}

#[test]
fn the_modules_of_two_blueprints_are_paired() {
    let author = author!();
    let blueprint = |modules: &[(&str, &str)]| {
        let module = |(id, text): &(&str, &str)| json!({"id": id, "source": "./bootpack", "settings": {"runners": [shell("a.sh", text)]}});
        let mut modules = Vec::from_iter(modules.iter().map(module));
        modules.push(json!({"id": "fs", "source": "modules/file-system/filestore"}));
        json!({"deployment_groups": [{"modules": modules}]}).to_string()
    };
    author.write(
        "old.json",
        blueprint(&[("gone", "a"), ("same", "b"), ("edited", "mount $(fs.ip) /a")]),
    );
    author.write(
        "new.json",
        blueprint(&[("same", "b"), ("edited", "mount $(fs.ip) /b"), ("new", "c")]),
    );
    let result = run(&author, "diff old.json new.json --json").success().json();
    let summary = |it: &Value| {
        format!("{} {}", it["bundle"]["name"], it["steps"][0]["change"]).replace('"', "")
    };
    let found = Vec::from_iter(result["modules"].as_array().unwrap().iter().map(summary));
    assert_eq!(found, ["same null", "edited changed", "new added", "gone removed"]);
    run(&author, "diff old.json new.json").says("+mount __placeholder.fs.ip__ /b");
}

#[test]
fn a_spec_s_text_stays_text_in_markdown() {
    let author = author!();
    let hostile = "```\n</details><img src=x> @team [a](b)\n````\n";
    author.write("old.json", "{}");
    author.write("new.json", json!({"runners": [data("/<img src=x>`*a*`", hostile)]}).to_string());
    let markdown = run(&author, "diff old.json new.json --markdown").success().stdout;
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(&markdown));
    assert!(
        html.contains("runner:/&lt;img src=x&gt;`*a*`") && html.contains("+&lt;/details&gt;"),
        "{html}"
    );
    assert!(
        !html.contains("<img") && !html.contains("<a ") && html.matches("</details>").count() == 1
    );

    let many = (0..1000).map(|number| data(&format!("/{number}"), &"line\n".repeat(20)));
    author.write("new.json", json!({"runners": Value::from_iter(many)}).to_string());
    let long =
        run(&author, "diff old.json new.json --markdown").success().says("more are left out");
    assert!(long.stdout.len() < 65_536);
}

#[test]
fn the_commands_of_the_example_workflow_run() {
    let author = author!();
    let workflow =
        fs::read_to_string(tools::checkout().join("examples/review/workflow.yml")).unwrap();
    author.write("cluster.yaml", "runners: [{type: data, destination: /etc/motd, content: hi}]");
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
    let mut script = format!(
        "bootpack() {{ {:?} \"$@\"; }}\ngit init -q; {commit}; git add cluster.yaml; {commit}\n",
        env!("CARGO_BIN_EXE_bootpack")
    );
    for line in workflow.lines().map(|line| line.trim().trim_start_matches("run: ")) {
        if ["bootpack ", "git ", "test "].iter().any(|program| line.starts_with(program)) {
            script += &format!("{line}\n");
        }
    }
    let variables = [("GITHUB_STEP_SUMMARY", "summary.md"), ("RUNNER_TEMP", "temporary")];
    Finished::of(author.program("bash").envs(variables).args(["-ec", &script])).success();
    assert!(
        fs::read_to_string(author.path("summary.md")).unwrap().contains("Added: runner:/etc/motd")
    );
    assert!(author.path("findings.sarif").is_file());
}
