//! Values that only Terraform knows: giving them, and looking at a blueprint without them.

use bootpack_tests::{Author, Finished, author};
use serde_json::json;

const BLUEPRINT: &str = r#"blueprint_name: b
vars: {proxy: }
deployment_groups:
- group: g
  modules:
  - {id: fs, source: modules/file-system/filestore}
  - id: startup
    source: ./bootpack
    settings:
      http_proxy: $(vars.proxy)
      runners:
      - $(fs.mount_runner)
      - {type: shell, destination: a.sh, content: "ping $(fs.ip)", args: "-n $(fs.ip)"}
      - {type: ansible-local, destination: b.yml, content: $(fs.playbook)}
"#;

fn run(author: &Author, command: &str) -> Finished {
    author.run(&Vec::from_iter(command.split(' ')))
}

#[test]
fn plan_and_inspect_mark_what_is_open_and_publish_refuses_it() {
    let author = author!();
    author.write("b.yaml", BLUEPRINT);
    let plan = run(&author, "plan b.yaml").success().says("runner:__placeholder.fs.mount_runner__");
    plan.says("-n __placeholder.fs.ip__")
        .says("  `http_proxy` is left out: `vars.proxy` has no value");
    let listed = run(&author, "plan b.yaml --json").success().json()["placeholders"].take();
    assert_eq!(listed.as_array().unwrap().len(), 5);
    assert_eq!(
        run(&author, "inspect b.yaml --file a.sh").success().stdout,
        "ping __placeholder.fs.ip__"
    );

    run(&author, "publish b.yaml --store store").failure().says("is open");
    assert!(!author.path("store").exists());
}

#[test]
fn check_groups_the_warnings_of_one_kind_and_other_commands_only_count_them() {
    let author = author!();
    author.write("b.yaml", BLUEPRINT);
    let problems = run(&author, "check b.yaml --json").json()["problems"].take();
    let problems = problems.as_array().unwrap();
    let text = run(&author, "check b.yaml").success().stderr;
    assert!(problems.len() > 2 && text.matches("[open-value]").count() == 1, "{text}");
    for problem in problems {
        assert!(text.contains(problem["message"].as_str().unwrap()), "{problem}");
        assert!(text.contains(&format!("b.yaml:{}:", problem["line"])), "{problem}");
    }
    for command in ["plan b.yaml", "pin b.yaml"] {
        let done = run(&author, command).success();
        done.says("warnings, which `bootpack check` shows").never_says("[open-value]");
    }
}

#[test]
fn outputs_come_from_terraform_s_json_and_from_files() {
    let author = author!();
    author.write("b.yaml", BLUEPRINT);
    let runner = json!({"type": "shell", "destination": "mount.sh", "content": "mount $(a)"});
    let output = |value| json!({"sensitive": false, "type": "string", "value": value});
    author.write(
        "one.json",
        json!({"mount_runner_fs": output(runner.clone()), "other": output(json!(1))}).to_string(),
    );
    author
        .write("two.json", format!("\u{feff}{}", json!({"fs": output(json!({"ip": "10.0.0.2"}))})));
    author.write("play.txt", "- hosts: all\n  tasks: []\n");
    author.write("ip", "10.0.0.3\r\n");
    let given =
        "b.yaml --vars proxy=p:1 --outputs one.json --outputs two.json --set fs.playbook=@play.txt";

    let runners = run(&author, &format!("expand {given}")).success().json()["runners"].take();
    assert_eq!((&runners[0], &runners[1]["content"]), (&runner, &json!("ping 10.0.0.2")));
    assert_eq!(runners[2]["content"], "- hosts: all\n  tasks: []\n");
    run(&author, &format!("plan {given} --set fs.ip=@ip"))
        .success()
        .says("-n 10.0.0.3\n")
        .never_says("placeholder");
    run(&author, &format!("publish {given} --store store")).success();

    run(&author, "plan b.yaml --set fs.ip=@missing").failure().says("cannot read missing");
    author.write("one.json", r#"{"ip": "10.0.0.2"}"#);
    run(&author, "plan b.yaml --outputs one.json").failure().says("terraform output -json");
}

#[test]
fn the_hint_for_packages_is_a_runner_that_compiles() {
    let author = author!();
    author.write("a.yaml", "packages: [jq]");
    let hint = run(&author, "check a.yaml --json").failure().json()["problems"][0]["hint"].take();
    let (_, runner) = hint.as_str().unwrap().split_once("add the runner ").unwrap();
    let runner = runner.replace("NAME", "jq");
    author.write("a.yaml", format!("compile_playbooks: true\nrunners:\n- {runner}"));
    run(&author, "plan a.yaml").success().says("packages.yml: compiled").says("jq");
}
