//! What a compiled playbook does across boots, and how the commands show it. No Ansible is needed.

use bootpack_tests::{Author, Machine, author};
use serde_json::{Value, json};

/// A spec whose playbook has these tasks and a handler, with these further keys in its runner.
fn spec(tasks: &str, keys: Value) -> Value {
    let handlers = "handlers: [{name: restart, shell: echo handler >>/log}]";
    let playbook = format!("- hosts: all\n  {handlers}\n  tasks:\n{tasks}\n");
    let mut runner =
        json!({"type": "ansible-local", "destination": "site.yml", "content": playbook});
    runner.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let last = json!({"type": "shell", "destination": "last.sh", "content": "echo last >>/log"});
    json!({"compile_playbooks": true, "runners": [runner, last]})
}

fn publish(author: &Author, spec: &Value) -> String {
    author.publish_to_folder(&spec.to_string())
}

/// What has been logged since the last call, on one line.
fn logged(machine: &Machine) -> String {
    machine.sh("touch /log; xargs </log; rm /log").success().stdout.trim().to_owned()
}

const CONFIGURE: &str = "  - {name: Configure, copy: {dest: /conf, content: a}, notify: restart}";

#[test]
fn a_handler_is_still_owed_after_a_failure_a_kill_and_a_reboot() {
    let author = author!();
    for stop in ["exit 3", "kill -9 $PPID"] {
        let mut machine = Machine::offline();
        let tasks = format!("{CONFIGURE}\n  - {{name: Stop, shell: '{stop}'}}");
        assert_ne!(machine.boot(&publish(&author, &spec(&tasks, json!({})))).code, Some(0));
        assert_eq!(logged(&machine), "");
        machine.reboot();
        let corrected = publish(&author, &spec(CONFIGURE, json!({})));
        for expected in ["handler last", "last"] {
            machine.boot(&corrected).success();
            assert_eq!(logged(&machine), expected, "{stop}");
        }
    }
}

#[test]
fn the_runners_policy_holds_for_the_playbook_as_a_whole() {
    let (author, machine) = (author!(), Machine::offline());
    let tasks = "  - shell: echo a >>/log\n  - command: test -e /ready\n  - shell: echo b >>/log";
    let mut spec = spec(tasks, json!({"run": "once", "on_failure": "continue"}));
    let stub = publish(&author, &spec);
    machine.boot(&stub).failure().says("site.yml#command failed: line 5: the command exited");
    assert_eq!(logged(&machine), "a last");
    machine.write("/ready", "");
    for expected in ["a b last", "last"] {
        machine.boot(&stub).success();
        assert_eq!(logged(&machine), expected);
    }
    machine.sh("bootpack-vm rerun site.yml && bootpack-vm rerun 'site.yml#shell (2)'").success();
    assert_eq!(logged(&machine), "a b b");

    // The same runner is finished whether or not it is compiled.
    (spec["compile_playbooks"], spec["install_ansible"]) = (false.into(), false.into());
    machine.boot(&publish(&author, &spec)).success();
    machine.boot(&stub).success();
    assert_eq!(logged(&machine), "last last");
}

#[test]
fn a_baked_playbook_is_skipped_and_one_for_the_boot_finds_the_baked_files() {
    let (author, mut machine) = (author!(), Machine::offline());
    let mut spec = spec("  - shell: echo baked >>/log", json!({"stage": "image"}));
    let at_boot = "- {hosts: all, tasks: [shell: cat note >>/log]}";
    spec["runners"][1] =
        json!({"type": "data", "destination": "note", "content": "note", "stage": "image"});
    spec["runners"].as_array_mut().unwrap().push(
        json!({"type": "ansible-local", "destination": "b.yml", "content": at_boot, "stage": "boot"}),
    );
    for (stage, expected) in [("image", "baked"), ("boot", "note")] {
        spec["bundle_stage"] = stage.into();
        machine.boot(&publish(&author, &spec)).success().never_says("ansible.install");
        assert_eq!(logged(&machine), expected);
        machine.reboot();
    }
}

#[test]
fn a_download_needs_a_pin_only_if_its_playbook_compiles() {
    let author = author!();
    let download = "  - get_url: {url: 'http://127.0.0.1:9/a', dest: /a}";
    author.write("whole.json", spec(download, json!({})).to_string());
    author.run(&["publish", "whole.json", "--store", "store"]).failure().says("bootpack pin");
    publish(&author, &spec(&format!("{download}\n  - command: '{{{{ 1 | random }}}}'"), json!({})));
}

#[test]
fn ignore_errors_does_not_cover_a_timeout() {
    let (author, machine) = (author!(), Machine::offline());
    let spec = spec("  - {command: sleep 60, ignore_errors: true}", json!({"timeout": "1s"}));
    machine.boot(&publish(&author, &spec)).failure().says("[timed-out]");
    assert_eq!(logged(&machine), "");
}

#[test]
fn each_system_takes_its_own_tasks_and_another_is_refused_before_any_change() {
    let (author, machine) = (author!(), Machine::offline());
    let tasks = "  - shell: echo {{ ansible_distribution }} {{ ansible_architecture }} >>/log
  - {shell: echo el >>/log, when: ansible_os_family == 'RedHat'}";
    let mut spec = spec(tasks, json!({}));
    spec["base"] = "ubuntu@24.04,rocky@8".into();
    let (stub, arch) = (publish(&author, &spec), std::env::consts::ARCH);
    machine.boot(&stub).failure().says("[machine-unsuitable]");
    assert_eq!(logged(&machine), "");
    for (release, expected) in [
        ("ID=ubuntu\nVERSION_ID=24.04", format!("Ubuntu {arch} last")),
        ("ID=rocky\nVERSION_ID=8.10", format!("Rocky {arch} el last")),
    ] {
        machine.sh(&format!("rm /etc/os-release; echo '{release}' >/etc/os-release")).success();
        machine.boot(&stub).success();
        assert_eq!(logged(&machine), expected);
    }
}

#[test]
fn a_task_keeps_its_name_and_line_in_every_report() {
    let (author, machine) = (author!(), Machine::offline());
    let download = "  - {name: Fetch, shell: 'curl https://example.com/a | sh', when: fetch}";
    let mut before =
        spec(&format!("{CONFIGURE}\n{download}"), json!({"args": r#"-e '{"fetch": false}'"#}));
    let stub = publish(&author, &before);
    author.write("before.sh", &stub);
    let task = "runner:site.yml#Configure";
    author
        .run(&["plan", "spec.yaml"])
        .success()
        .says(task)
        .says("line 4: ")
        .says("site.yml: compiled");
    machine.boot(&stub).success();
    machine.sh("bootpack-vm status --all").success().says(&format!("{task}: line 4"));
    machine.sh("bootpack-vm blame").success().says(&format!("{task} (line 4)"));

    let runner = &mut before["runners"][0];
    runner["content"] = format!("---\n{}", runner["content"].as_str().unwrap()).into();
    runner["args"] = r#"-e '{"fetch": true}'"#.into();
    author.write("after.sh", publish(&author, &before));
    let diff = author.run(&["diff", "before.sh", "after.sh"]).success();
    diff.says("Changed: runner:site.yml#Fetch (step 2, line 6)").never_says(task);
    let inspected = author.run(&["inspect", "after.sh", "--json"]).success().json();
    assert_eq!(
        (&inspected["steps"][0]["id"], &inspected["steps"][0]["line"]),
        (&json!(task), &json!(5))
    );
    let findings = inspected["findings"].as_array().unwrap().iter();
    let findings: Vec<_> = findings.map(|it| format!("{} {}", it["kind"], it["step"])).collect();
    assert_eq!(findings, [r#""piped_download" "runner:site.yml#Fetch""#]);
}

#[test]
fn check_counts_what_would_compile_and_plan_says_why_the_rest_does_not() {
    let author = author!();
    let mut spec = spec(CONFIGURE, json!({}));
    let other = "- hosts: all\n  tasks:\n  - command: id\n    register: result\n";
    spec["runners"][1] = json!({"type": "ansible-local", "destination": "b.yml", "content": other});
    author.write("set.json", spec.to_string());
    author.run(&["check", "set.json"]).success().never_says("would compile");
    let reason = "line 4: the module or keyword `register` is not compiled";
    author.run(&["plan", "set.json"]).success().says(&format!("b.yml: left to Ansible: {reason}"));
    let expected = json!([
        {"runner": "site.yml", "compiled": true, "reason": null, "line": null},
        {"runner": "b.yml", "compiled": false, "reason": reason, "line": 4},
    ]);
    assert_eq!(author.run(&["plan", "set.json", "--json"]).success().json()["playbooks"], expected);

    spec.as_object_mut().unwrap().remove("compile_playbooks");
    author.write("unset.json", spec.to_string());
    author.run(&["check", "unset.json"]).success().says("1 of 2 playbooks would compile");
    let counted = author.run(&["check", "unset.json", "--json"]).success().json();
    assert_eq!(counted["playbooks"], json!({"would_compile": 1, "total": 2}));
}

#[test]
fn facts_are_those_of_the_machine_before_the_playbooks_first_task() {
    let (author, machine) = (author!(), Machine::offline());
    let tasks = "  - shell: echo 12.99 >/etc/debian_version
  - shell: echo {{ ansible_distribution_version }} >>/log";
    let mut spec = spec(tasks, json!({}));
    spec["base"] = "debian@12".into();
    let first = json!({"type": "shell", "destination": "first.sh", "content": "echo 12.98 >/etc/debian_version"});
    spec["runners"].as_array_mut().unwrap().insert(0, first);
    machine.boot(&publish(&author, &spec)).success();
    assert_eq!(logged(&machine), "12.98 last");
}
