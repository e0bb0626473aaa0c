//! What is left to Ansible. `tests/e2e/rig_playbooks` shows that the rest behaves as Ansible does.

use bootpack_bundle::Arch;
use serde_json::{Value as Json, json};

use super::*;
use crate::lower::packer::Packer;
use crate::lower::playbooks::data_files::DataFiles;
use crate::lower::playbooks::dialect::Dialect;
use crate::lower::playbooks::facts::Facts;
use crate::lower::playbooks::needs_ansible::NeedsAnsible;
use crate::lower::playbooks::value::Value;
use crate::lower::playbooks::variables::Variables;

fn value(json: &Json) -> Value {
    match json {
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::Integer(number.as_i64().unwrap()),
        Json::Array(items) => Value::List(items.iter().map(value).collect()),
        _ => Value::Text(json.as_str().unwrap().to_owned()),
    }
}

/// Lowers a task that notifies a handler, with no `base`.
fn lowered(module: &str, given: &Json) -> Result<SystemOperation> {
    let given = given.as_object().unwrap().iter().map(|(name, it)| (name.clone(), value(it)));
    let mut arguments = Arguments::new(module, given.collect());
    let packer = &mut Packer::default();
    let (playbook, set_facts) = ("site.yml".parse()?, Default::default());
    let facts = Facts::new(None, Arch::Amd64, &playbook, Dialect::New);
    let mut context = ModuleContext {
        packer,
        base: None,
        earlier: &[],
        task_has_tree: false,
        ignores_errors: false,
        notifies: true,
        variables: &Variables::new(&facts, &[], &set_facts, Vec::new()),
        data_files: &DataFiles { playbook: &playbook, earlier: &[] },
    };
    let operation = lower(module, &mut arguments, &mut context)?;
    arguments.finish().map(|()| operation)
}

#[test]
fn what_cannot_be_reproduced_is_left_to_ansible_with_the_reason() {
    for (module, given, reason) in [
        ("apt", json!({"name": "a", "policy_rc_d": 101}), "`policy_rc_d`"),
        ("apt", json!({"name": "a", "state": "build-dep"}), "`state`"),
        ("apt", json!({"name": "a:i386"}), "`a:i386`"),
        ("apt", json!({"name": "-oX=y"}), "`-oX=y`"),
        ("apt", json!({"name": "a*=1"}), "`a*=1`"),
        ("apt", json!({"name": "a", "deb": "/a.deb"}), "only one of"),
        ("apt", json!({"deb": "a.deb"}), "neither an absolute path nor a URL"),
        ("apt", json!({"deb": "/a.deb,/b.deb"}), "`/a.deb,/b.deb`"),
        ("apt", json!({"deb": "/a.deb", "force": true}), "`force`"),
        ("apt", json!({"upgrade": true}), "aptitude"),
        ("apt", json!({"update_cache": true}), "a handler depends"),
        ("apt", json!({"name": "a", "lock_timeout": 0}), "at least 1"),
        ("apt_key", json!({"id": "01234567", "keyserver": "a"}), "cannot be pinned"),
        ("apt_key", json!({"file": "/a", "validate_certs": false}), "`validate_certs: false`"),
        ("apt_repository", json!({"repo": "ppa:a/b"}), "starts with `deb`"),
        ("apt_repository", json!({"repo": "deb http://a b", "filename": "../c"}), "`../c`"),
        ("dnf", json!({"name": "@nodejs:18"}), "`nodejs:18`"),
        ("dnf", json!({"name": "a >= 1"}), "`a >= 1`"),
        ("dnf", json!({"name": "*", "state": "absent"}), "`*`"),
        ("dnf", json!({"name": "@a", "state": "latest"}), "`state: present`"),
        ("dnf", json!({"state": "present"}), "lacks `name`"),
        ("package", json!({"name": "a", "enablerepo": "b"}), "`enablerepo`"),
        ("yum_repository", json!({"name": "a", "baseurl": "b"}), "`description`"),
        ("systemd", json!({"name": "a", "state": "started", "scope": "user"}), "`scope`"),
        ("systemd", json!({"name": "a*", "state": "stopped"}), "`a*`"),
        ("service", json!({"name": "a"}), "none of"),
        ("user", json!({"name": "a", "generate_ssh_key": true}), "`generate_ssh_key`"),
        ("group", json!({"name": "12"}), "a number"),
    ] {
        let error = lowered(module, &given).expect_err(&given.to_string());
        let found = &error.downcast_ref::<NeedsAnsible>().unwrap().reason;
        assert!(found.contains(reason), "{module} {given}: {found}");
    }
}

#[test]
fn a_new_list_of_sources_is_named_after_the_address() {
    for (repo, name) in [
        ("deb http://packages.example/apt stable main", "packages_example_apt.list"),
        ("deb ar+https://us.example/projects/a-b c main", "ar_us_example_projects_a_b.list"),
        ("deb [arch=amd64 signed-by=/k] https://me:secret@a.example/ ./", "a_example.list"),
    ] {
        let Ok(SystemOperation::AptRepository(found)) =
            lowered("apt_repository", &json!({"repo": repo}))
        else {
            panic!("{repo} is not compiled");
        };
        assert_eq!(found.path, format!("/etc/apt/sources.list.d/{name}"));
    }
}
