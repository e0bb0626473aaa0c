//! Steps of one bundle that write the same path.

use serde_json::{Value, json};

use crate::site::*;

const ADD_LINE: &str = "lineinfile: {path: /srv/a, line: task, create: true}";

fn publish(site: &Site, runners: &[Value]) -> String {
    let spec = json!({"compile_playbooks": true, "install_ansible": false, "runners": runners});
    site.publish_spec(&spec, &[])
}

fn tree(source: &str) -> Value {
    json!({"type": "data", "destination": "/srv/app", "source": source})
}

#[test]
fn drift_is_clean_when_a_later_step_replaces_an_edit_that_was_found_in_place() {
    let site = Site::new();
    let file = data("/srv/a", "file\n");
    site.machine.boot(&publish(&site, std::slice::from_ref(&file))).success();
    site.update(&publish(&site, &[playbook(&[ADD_LINE, ADD_LINE]), file]), "").success();
    assert_eq!(site.machine.read("/srv/a"), "file\n");
    site.vm("drift").success();
}

#[test]
fn drift_is_clean_when_a_later_step_removes_a_file_that_it_used_to_replace() {
    let site = Site::new();
    site.author.write("one/a", "one");
    site.author.write("two/a", "two");
    site.machine.boot(&publish(&site, &[tree("one"), data("/srv/app/a", "file")])).success();
    site.update(&publish(&site, &[tree("two"), absent("/srv/app/a")]), "").success();
    assert_eq!(site.machine.sh("ls /srv/app").stdout, "");
    site.vm("drift").success();
}

#[test]
fn a_dry_run_names_the_later_task_that_sets_a_folder_s_mode_again() {
    let site = Site::new();
    let private = "{name: private, file: {path: /srv/a, state: directory, mode: '0700'}}";
    let shared = "{name: shared, file: {path: /srv/a, state: directory, mode: '0750'}}";
    site.machine.boot(&publish(&site, &[playbook(&[private])])).success();
    let both = publish(&site, &[playbook(&[shared, private])]);
    site.update(&both, "--dry-run").success().says("#private (affected)");
}

#[test]
fn a_folder_becomes_a_file_in_a_tree_that_was_dropped_and_has_come_back() {
    let site = Site::new();
    site.author.write("one/kind/inside", "one");
    site.author.write("two/kind", "two");
    site.machine.boot(&publish(&site, &[tree("one")])).success();
    site.update(&publish(&site, &[tracer("other")]), "").success();
    site.update(&publish(&site, &[tree("one"), tracer("other")]), "").success();
    site.update(&publish(&site, &[tree("two")]), "").success();
    assert_eq!(site.machine.read("/srv/app/kind"), "two");
}

#[test]
fn a_rollback_edits_a_file_again_after_writing_it_below_a_nested_bundle_s() {
    let site = Site::new();
    let [a, b] = ["/srv/other", "/srv/a"].map(|path| {
        let inner = json!({"bundle_name": "inner", "runners": [data(path, "inner\n")]});
        let inner = shell("inner.sh", &site.publish_spec(&inner, &[]));
        publish(&site, &[data("/srv/a", "file\n"), playbook(&[ADD_LINE]), inner])
    });
    site.machine.boot(&a).success();
    site.update(&b, "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/a"), "file\ntask\n");
}

#[test]
fn drift_is_clean_after_a_reboot_when_three_tasks_set_one_folder_s_mode() {
    let mut site = Site::new();
    let tasks = ["0750", "0750", "0700"]
        .map(|mode| format!("file: {{path: /srv/a, state: directory, mode: '{mode}'}}"));
    let stub = publish(&site, &[playbook(&tasks.each_ref().map(String::as_str))]);
    site.machine.boot(&stub).success();
    site.machine.reboot();
    site.machine.boot(&stub).success();
    site.vm("drift").success();
}

#[test]
fn a_rollback_keeps_the_files_that_a_repeated_update_had_left() {
    let site = Site::new();
    let file = data("/srv/a", "file");
    let without = publish(&site, &[tracer("other")]);
    site.machine.boot(&publish(&site, std::slice::from_ref(&file))).success();
    site.update(&without, "").success();
    site.vm("rollback").success();
    site.update(&without, "").success();
    site.update(&publish(&site, &[tracer("other"), file]), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/a"), "file");
}

#[test]
fn an_update_follows_a_new_order_of_two_writes_below_an_edit() {
    let site = Site::new();
    let file = data("/srv/a", "file\n");
    let copy = playbook(&[r#"copy: {dest: /srv/a, content: "copy\n"}"#]);
    let edit = with(playbook(&[ADD_LINE]), json!({"destination": "edit.yml"}));
    site.machine.boot(&publish(&site, &[copy.clone(), file.clone(), edit.clone()])).success();
    site.update(&publish(&site, &[file, copy, edit]), "").success();
    assert_eq!(site.machine.read("/srv/a"), "copy\ntask\n");
}

fn nested(site: &Site, path: &str) -> Value {
    let inner =
        json!({"bundle_name": "inner", "prune_removed": true, "runners": [data(path, "inner\n")]});
    shell("inner.sh", &site.publish_spec(&inner, &[]))
}

fn rights(site: &Site, path: &str) -> String {
    site.machine.sh(&format!("stat -c '%a %u' {path}")).success().stdout.trim().to_owned()
}

#[test]
fn the_last_write_inherits_the_mode_of_a_new_order_of_those_before_it() {
    let site = Site::new();
    let private = with(data("/srv/a", "file"), json!({"mode": "0600"}));
    let shared = playbook(&["copy: {dest: /srv/a, content: copy, mode: '0664'}"]);
    let last = nested(&site, "/srv/a");
    let one = publish(&site, &[shared.clone(), private.clone(), last.clone()]);
    let two = publish(&site, &[private, shared, last]);
    site.machine.boot(&one).success();
    for (stub, expected) in [(&two, "664 0"), (&one, "600 0")] {
        site.update(stub, "").success();
        assert_eq!(rights(&site, "/srv/a"), expected);
        site.vm("drift").success();
    }
}

#[test]
fn a_new_removal_before_a_write_takes_the_owner_away_until_a_rollback() {
    let mut site = Site::new();
    site.machine.sh("install -m 640 -o 4000 /dev/null /srv/a").success();
    let last = nested(&site, "/srv/a");
    site.machine.boot(&publish(&site, std::slice::from_ref(&last))).success();
    site.machine.reboot();
    site.machine.boot(&publish(&site, &[absent("/srv/a"), last])).success();
    assert_eq!(rights(&site, "/srv/a"), "644 0");
    site.vm("drift").success();
    site.vm("rollback").success();
    assert_eq!(rights(&site, "/srv/a"), "640 4000");
}

#[test]
fn a_later_edit_is_made_again_when_a_nested_bundle_prunes_the_file() {
    let site = Site::new();
    let [one, two] = ["/srv/a", "/srv/b"]
        .map(|path| publish(&site, &[nested(&site, path), playbook(&[ADD_LINE])]));
    site.machine.boot(&one).success();
    site.update(&two, "--dry-run").success().says("#lineinfile (affected)");
    site.update(&two, "").success();
    assert_eq!(site.machine.read("/srv/a"), "task\n");
    site.vm("drift").success();
}

#[test]
fn a_rollback_takes_back_the_mode_that_a_file_got_through_a_hard_link() {
    let site = Site::new();
    site.machine.sh("install -m 644 /dev/null /srv/a").success();
    site.machine.boot(&publish(&site, &[tracer("other")])).success();
    let link = playbook(&["file: {path: /srv/b, src: /srv/a, state: hard, mode: '0600'}"]);
    site.update(&publish(&site, &[link]), "").success();
    assert_eq!(rights(&site, "/srv/a"), "600 0");
    site.vm("drift").success();
    site.vm("rollback").success();
    assert_eq!(rights(&site, "/srv/a"), "644 0");
    assert!(!site.machine.exists("/srv/b"));
}

#[test]
fn an_earlier_edit_shows_again_when_a_nested_bundle_prunes_its_text() {
    let mut site = Site::new();
    site.machine.write("/srv/a", "theirs\n");
    let [one, two] = ["/srv/a", "/srv/b"]
        .map(|path| publish(&site, &[playbook(&[ADD_LINE]), nested(&site, path)]));
    site.machine.boot(&one).success();
    site.machine.reboot();
    site.machine.boot(&one).success();
    site.update(&two, "").success();
    assert_eq!(site.machine.read("/srv/a"), "theirs\ntask\n");
    site.vm("drift").success();
}

#[test]
fn a_dry_run_names_each_file_of_a_tree_that_loses_its_owner() {
    let site = Site::new();
    site.author.write("one/a", "a");
    site.author.write("one/b", "b");
    site.machine.boot(&publish(&site, &[with(tree("one"), json!({"owner": "4001"}))])).success();
    site.author.write("one/a", "changed");
    let stub = publish(&site, &[tree("one")]);
    site.update(&stub, "--dry-run").success().says("write /srv/app/b");
    site.update(&stub, "").success();
    assert_eq!(rights(&site, "/srv/app/b"), "644 0");
}

#[test]
fn a_tree_s_folder_loses_the_mode_of_a_task_that_is_gone() {
    let site = Site::new();
    site.author.write("one/sub/a", "a");
    let open = playbook(&["file: {path: /srv/app/sub, state: directory, mode: '0777'}"]);
    site.machine.boot(&publish(&site, &[tree("one"), open])).success();
    site.update(&publish(&site, &[tree("one")]), "").success();
    assert_eq!(rights(&site, "/srv/app/sub"), "755 0");
    site.vm("rollback").success();
    site.author.write("one/sub/a", "changed");
    site.update(&publish(&site, &[tree("one")]), "").success();
    assert_eq!(rights(&site, "/srv/app/sub"), "755 0");
}

#[test]
fn drift_is_clean_after_a_file_is_added_below_an_earlier_task_with_recurse() {
    let site = Site::new();
    let owner =
        playbook(&["file: {path: /srv/app, state: directory, recurse: true, owner: '4000'}"]);
    site.machine.boot(&publish(&site, std::slice::from_ref(&owner))).success();
    site.update(&publish(&site, &[owner, data("/srv/app/a", "a")]), "").success();
    site.vm("drift").success();
}

#[test]
fn a_script_s_own_file_is_put_back_after_another_step_has_changed_it() {
    let script = shell("/srv/a", "true\n");
    let edit = playbook(&[ADD_LINE]);
    let remove = playbook(&["file: {path: /srv/a, state: absent}"]);
    let site = Site::new();
    site.machine.boot(&publish(&site, std::slice::from_ref(&script))).success();
    site.update(&publish(&site, &[script.clone(), edit]), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/a"), "true\n");
    site.update(&publish(&site, &[remove, script]), "").success();
    assert_eq!(site.machine.read("/srv/a"), "true\n");
}

#[test]
fn each_boot_writes_a_file_for_the_task_that_edits_it_before_its_removal() {
    let mut site = Site::new();
    let tasks = ["lineinfile: {path: /srv/a, line: task}", "file: {path: /srv/a, state: absent}"];
    let stub = publish(&site, &[data("/srv/a", "file\n"), playbook(&tasks)]);
    for _ in 0..2 {
        site.machine.reboot();
        site.machine.boot(&stub).success();
        site.vm("drift").success();
    }
}

#[test]
fn a_rollback_of_an_earlier_edit_leaves_a_tree_s_file_as_private_as_it_was() {
    let site = Site::new();
    site.author.write("one/a", "a");
    site.machine.sh("install -D -m 600 /dev/null /srv/app/a").success();
    site.machine.boot(&publish(&site, &[tree("one")])).success();
    let edit = playbook(&["lineinfile: {path: /srv/app/a, line: task, mode: '0755'}"]);
    site.update(&publish(&site, &[edit, tree("one")]), "").success();
    site.vm("rollback").success();
    assert_eq!(rights(&site, "/srv/app/a"), "600 0");
}

#[test]
fn a_rollback_brings_back_an_edited_file_that_a_new_nested_bundle_replaced() {
    let site = Site::new();
    site.machine.write("/srv/a", "theirs\n");
    site.machine.boot(&publish(&site, &[playbook(&[ADD_LINE])])).success();
    site.update(&publish(&site, &[nested(&site, "/srv/a"), playbook(&[ADD_LINE])]), "").success();
    assert_eq!(site.machine.read("/srv/a"), "inner\ntask\n");
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/a"), "theirs\ntask\n");
}

#[test]
fn a_once_file_whose_runner_has_come_back_is_safe_from_an_earlier_tree() {
    let site = Site::new();
    site.author.write("one/db", "stock");
    let seed = once(data("/srv/app/db", "seed"));
    site.machine.boot(&publish(&site, std::slice::from_ref(&seed))).success();
    site.machine.write("/srv/app/db", "work");
    site.update(&publish(&site, &[tracer("other")]), "").success();
    site.update(&publish(&site, &[tree("one"), seed]), "").success();
    assert_eq!(site.machine.read("/srv/app/db"), "work");
}

#[test]
fn a_dry_run_names_the_tasks_that_read_or_edit_what_an_earlier_step_changes() {
    let site = Site::new();
    let tasks = playbook(&[
        "{name: copy, copy: {src: /srv/source, dest: /srv/copy, remote_src: true}}",
        "{name: edit, lineinfile: {path: /srv/made, line: task}}",
        "{name: other, lineinfile: {path: /srv/other, line: task, create: true}}",
    ]);
    let version = |text: &str| {
        let script = shell("make.sh", &format!("echo {text} >/srv/made"));
        publish(&site, &[data("/srv/source", text), script, tasks.clone()])
    };
    site.machine.boot(&version("1")).success();
    let planned = site.update(&version("2"), "--dry-run").success();
    planned
        .says("#copy (affected)\n      write /srv/copy")
        .says("#edit (affected)")
        .never_says("#other");
}

#[test]
fn an_update_says_that_a_new_file_lacks_the_edit_of_a_finished_step() {
    let site = Site::new();
    let version = |text| publish(&site, &[data("/srv/a", text), once(playbook(&[ADD_LINE]))]);
    site.machine.boot(&version("1\n")).success();
    site.update(&version("2\n"), "")
        .success()
        .says("/srv/a loses the change that runner:site.yml#");
}

#[test]
fn a_handler_that_is_owed_runs_under_its_new_name() {
    let site = Site::new();
    let version = |text: &str, name: &str, command: &str| {
        let task = json!({"copy": {"dest": "/srv/a", "content": text}, "notify": name});
        let handler = json!({"name": name, "shell": command});
        let play = json!([{"hosts": "localhost", "tasks": [task], "handlers": [handler]}]);
        let content = play.to_string();
        publish(
            &site,
            &[json!({"type": "ansible-local", "destination": "a.yml", "content": content})],
        )
    };
    site.machine.boot(&version("1", "reload", "cp /srv/a /srv/seen")).success();
    site.update(&version("2", "reload", "false"), "").failure();
    site.update(&version("2", "restart", "cp /srv/a /srv/seen"), "").success();
    assert_eq!(site.machine.read("/srv/seen"), "2");
}

#[test]
fn a_new_tree_hands_its_mode_down_between_two_steps_that_write_the_same_file() {
    let site = Site::new();
    site.author.write("one/a", "tree");
    let private = with(data("/srv/app/a", "file"), json!({"mode": "0600"}));
    let task = playbook(&["copy: {dest: /srv/app/a, content: task}"]);
    site.machine.boot(&publish(&site, &[private.clone(), task.clone()])).success();
    site.update(&publish(&site, &[private, tree("one"), task]), "").success();
    assert_eq!(site.machine.sh("stat -c %a /srv/app/a; cat /srv/app/a").stdout, "644\ntask");
}
