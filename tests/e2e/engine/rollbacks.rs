//! What a rollback gives back, after more than one plain update.

use serde_json::{Value, json};

use crate::site::*;

const DATA: &str = "a year of data";

fn seed(text: &str) -> Value {
    once(data("/srv/db", text))
}

fn fail(name: &str) -> Value {
    shell(name, "false")
}

#[test]
fn a_once_file_gets_its_data_back_after_several_updates_that_failed() {
    let site = Site::new();
    site.boot(&[seed("a")]).success();
    site.machine.write("/srv/db", DATA);
    for name in ["b", "c"] {
        site.update(&site.publish(&[seed(name), fail(name)]), "").failure();
    }
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/db"), DATA);
}

#[test]
fn each_version_of_a_once_file_gets_its_own_data_back() {
    let site = Site::new();
    site.boot(&[seed("a")]).success();
    site.machine.write("/srv/db", DATA);
    site.update(&site.publish(&[seed("b")]), "").success();
    site.machine.write("/srv/db", "a day of data");
    for expected in [DATA, "a day of data"] {
        site.vm("rollback").success();
        assert_eq!(site.machine.read("/srv/db"), expected);
    }
}

#[test]
fn the_file_of_an_unchanged_task_in_a_once_playbook_gets_its_data_back() {
    let site = Site::new();
    let version = |message: &str| {
        let tasks =
            json!([{"copy": {"dest": "/srv/db", "content": "a"}}, {"debug": {"msg": message}}]);
        let content = json!([{"hosts": "localhost", "tasks": tasks}]).to_string();
        let runner =
            once(json!({"type": "ansible-local", "destination": "a.yml", "content": content}));
        site.publish_spec(&json!({"compile_playbooks": true, "runners": [runner]}), &[])
    };
    site.machine.boot(&version("a")).success();
    site.machine.write("/srv/db", DATA);
    site.update(&version("b"), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/db"), DATA);
}

#[test]
fn an_edited_file_that_pruning_has_left_is_not_written_over_when_its_once_step_returns() {
    let site = Site::new();
    site.author.write("tree/db", "a");
    site.author.write("tree/program", "a");
    let tree = once(json!({"type": "data", "destination": "/srv/app", "source": "tree"}));
    let publish = |runners: &[Value]| {
        site.publish_spec(&json!({"prune_removed": true, "runners": runners}), &[])
    };
    site.machine.boot(&publish(&[tree])).success();
    site.machine.write("/srv/app/db", DATA);
    site.update(&publish(&[]), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.sh("cat /srv/app/{program,db}").stdout, format!("a{DATA}"));
}

#[test]
fn what_a_failed_bundle_wrote_goes_too_when_a_later_one_has_left_it() {
    let site = Site::new();
    site.machine.write("/srv/theirs", "theirs");
    site.boot(&[data("/srv/a", "a")]).success();
    site.update(&site.publish(&[data("/srv/b", "b"), data("/srv/theirs", "b"), fail("b")]), "")
        .failure();
    site.update(&site.publish(&[data("/srv/c", "c")]), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.sh("cd /srv; grep -r . | sort").stdout, "a:a\ntheirs:theirs\n");
}

#[test]
fn a_file_that_the_later_bundle_removed_comes_back_as_private_as_it_was() {
    let site = Site::new();
    site.machine.sh("install -m 640 -o 4000 /dev/null /srv/key").success();
    site.boot(&[data("/srv/key", "a")]).success();
    let absent = json!({"type": "data", "destination": "/srv/key", "state": "absent"});
    site.update(&site.publish(&[absent]), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.sh("stat -c '%a %u' /srv/key").stdout, "640 4000\n");
}
