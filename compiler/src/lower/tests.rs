//! Spec text in, steps out.

use bootpack_bundle::{Action, Content, Step};
use serde_json::{Value, json};

use super::Packer;
use crate::spec::SpecChoices;
use crate::spec::tests::spec_of;

fn lowered(text: &str, role: Option<&str>, stage: &str) -> Vec<Step> {
    let (role, stage) = (role.map(str::to_owned), Some(stage.to_owned()));
    let spec = spec_of("spec.yaml", text, SpecChoices { role, stage, ..Default::default() });
    super::steps(&spec, &mut Packer::default()).unwrap()
}

fn only_step(runner: &str) -> Step {
    let text = format!("install_ansible: false\nrunners: [{{{runner}}}]");
    let [step] = lowered(&text, None, "boot").try_into().unwrap();
    step
}

#[test]
fn each_kind_of_runner_becomes_its_action() {
    let file = |name: &str, text: &str| json!({"destination": name, "content": {"text": text}});
    let secret = "projects/p/secrets/s/versions/latest";
    for (runner, action) in [
        ("type: data, destination: //a/./b, content: ''", json!({"file": file("/a/b", "")})),
        (r#"type: data, destination: a, content: "x\r\n""#, json!({"file": file("a", "x\r\n")})),
        (
            "type: data, destination: /k, secret: projects/p/secrets/s, mode: 640, owner: ada",
            json!({"file": {
                "destination": "/k", "content": {"secret": secret},
                "attributes": {"mode": "0640", "owner": "ada"},
            }}),
        ),
        (
            r#"type: shell, destination: a, content: "x\r\n", args: '"b c" $D', env: {E: 1.10}"#,
            json!({"script": {
                "interpreter": "shell", "file": file("a", "x\n"),
                "args": ["b c", {"expand": "${D}"}], "env": {"E": "1.10"},
            }}),
        ),
        (
            "type: ansible-local, destination: p, content: '[]', secrets: {S: projects/p/secrets/s}",
            json!({"script": {
                "interpreter": "ansible", "file": file("p", "[]"), "secrets": {"S": secret},
            }}),
        ),
    ] {
        assert_eq!(json!(only_step(runner).action), action, "{runner}");
    }
}

#[test]
fn a_runners_keys_become_its_policy() {
    for (keys, policy) in [
        ("run: always, retries: 0", json!({})),
        ("run: once, stage: image", json!({"run": "once", "stage": "image"})),
        ("run: check", json!({"run": "check", "stage": "boot"})),
        ("reboot: yes", json!({"run": "once", "reboot": true})),
        ("timeout: 90, retries: 2", json!({"timeout_seconds": 90, "retries": 2})),
        ("timeout: 1H30M", json!({"timeout_seconds": 5400})),
        ("on_failure: continue", json!({"on_failure": "continue"})),
    ] {
        let step = only_step(&format!("type: shell, destination: a, content: x, {keys}"));
        assert_eq!(json!(step.policy), policy, "{keys}");
    }
}

#[test]
fn role_and_stage_choose_the_runners() {
    let spec = "runners:
- {type: shell, content: x, destination: all}
- {type: shell, content: x, destination: nodes, roles: 'compute, login'}
- {type: shell, content: x, destination: baked, stage: image}
- {type: shell, content: x, destination: booted, stage: boot}
- {type: data, secret: projects/p/secrets/s, destination: /kept}
- {type: data, secret: projects/p/secrets/s, destination: passing}";
    for (role, stage, expected) in [
        (None, "boot", "all baked booted /kept passing"),
        (Some("login"), "boot", "all nodes baked booted /kept passing"),
        (Some("controller"), "image", "all baked passing"),
        (Some("compute"), "image", "all nodes baked passing"),
    ] {
        let steps = lowered(spec, role, stage);
        let names: Vec<_> = steps.iter().map(|step| step.id.replace("runner:", "")).collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn options_come_in_the_toolkits_order_and_before_runners() {
    let spec = "runners: [{type: ansible-local, destination: p, content: '[]'}]
docker: {enabled: true}
configure_ssh_host_patterns: ['*']
install_cloud_ops_agent: true
set_ofi_cloud_rdma_tunables: true
http_proxy: proxy";
    let booted = "proxy ofi ops-agent ansible ssh docker runner";
    for (stage, expected) in [("boot", booted.to_owned()), ("image", format!("{booted} docker"))] {
        let steps = lowered(spec, None, stage);
        let mut groups: Vec<_> =
            steps.iter().flat_map(|it| it.id.split(['.', ':']).next()).collect();
        groups.dedup();
        assert_eq!(groups.join(" "), expected);
    }
}

#[test]
fn only_short_text_travels_in_the_manifest() {
    let longest = "x".repeat(64 << 10);
    for (content, is_inline) in
        [(longest.clone(), true), (longest + "x", false), ("\0".into(), false)]
    {
        let step =
            only_step(&format!("type: data, destination: /a, content: {}", Value::from(content)));
        let Action::File(file) = step.action else { panic!("{step:?}") };
        assert_eq!(matches!(file.content, Content::Text(_)), is_inline);
    }
}
