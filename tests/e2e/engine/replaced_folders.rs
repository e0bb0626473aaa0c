//! A tree's folder that a later step removes, or replaces with a link.

use serde_json::{Value, json};

use crate::site::*;

const REMOVE: &str = "file: {path: /srv/app/data, state: absent}";
const LINK: &str = "file: {path: /srv/app/data, src: /srv/shared, state: link}";

fn publish(site: &Site, seed: &str, later: &[Value]) -> String {
    site.author.write("app/program", "program");
    site.author.write("app/data/db", seed);
    site.author.write("app/data/deep/more", "more");
    let tree = json!({"type": "data", "destination": "/srv/app", "source": "app"});
    let runners = [&[tree], later].concat();
    let spec = json!({
        "compile_playbooks": true, "install_ansible": false, "prune_removed": true, "runners": runners,
    });
    site.publish_spec(&spec, &[])
}

#[test]
fn no_later_run_writes_through_the_link() {
    let script = shell("link.sh", "rm -rf /srv/app/data; ln -s /srv/shared /srv/app/data");
    for linker in [playbook(&[REMOVE, LINK]), script.clone(), once(script)] {
        let mut site = Site::new();
        site.machine
            .sh("cd /srv; mkdir shared; echo work >shared/db; chown 4000 shared/db")
            .success();
        let later = [linker];
        let stub = publish(&site, "seed", &later);
        let expect_their_data = |site: &Site| {
            let shown = site.machine.sh("cd /srv/app/data; ls; cat db; stat -c %u db").stdout;
            assert_eq!(shown, "db\nwork\n4000\n", "{later:?}");
            site.vm("drift").success();
        };
        for _ in 0..3 {
            site.machine.reboot();
            site.machine.boot(&stub).success();
            expect_their_data(&site);
        }
        site.update(&publish(&site, "another seed", &later), "").success();
        expect_their_data(&site);
        site.vm("rollback").success();
        expect_their_data(&site);
    }
}

#[test]
fn files_that_a_script_has_moved_behind_a_link_follow_a_new_version() {
    let site = Site::new();
    let later = [once(shell("move.sh", "cd /srv; mv app/data ssd; ln -s /srv/ssd app/data"))];
    site.machine.boot(&publish(&site, "one", &later)).success();
    site.vm("drift").success();
    site.update(&publish(&site, "two", &later), "").success();
    assert_eq!(site.machine.read("/srv/ssd/db"), "two");
}

#[test]
fn a_removed_folder_is_no_drift_and_calls_for_no_watcher() {
    let edit = "lineinfile: {path: /srv/app/data/db, line: task}";
    let remove_all = "file: {path: /srv/app, state: absent}";
    for tasks in [&[REMOVE][..], &[edit, REMOVE], &[remove_all]] {
        let mut site = Site::new();
        let later = [playbook(tasks), with(once(tracer("watcher")), json!({"watch": "/srv/app"}))];
        let stub = publish(&site, "seed", &later);
        for _ in 0..2 {
            site.machine.reboot();
            site.machine.boot(&stub).success();
            site.vm("drift").success();
            site.update(&stub, "").success();
        }
        assert_eq!(site.trace(), "watcher", "{tasks:?}");
        site.update(&publish(&site, "another seed", &later), "").success();
        assert!(!site.machine.exists("/srv/app/data"));
        site.vm("drift").success();
    }
}

#[test]
fn a_step_before_the_removal_gets_the_folder_and_so_does_a_bundle_without_it() {
    let site = Site::new();
    let remove = playbook(&[REMOVE]);
    site.machine.boot(&publish(&site, "seed", std::slice::from_ref(&remove))).success();
    let reader = shell("read.sh", "cat /srv/app/data/db >>/var/trace");
    site.update(&publish(&site, "seed", &[reader, remove]), "").success();
    assert_eq!(site.trace(), "seed");
    assert!(!site.machine.exists("/srv/app/data"));
    site.update(&publish(&site, "seed", &[]), "").success();
    assert_eq!(site.machine.read("/srv/app/data/deep/more"), "more");
}

#[test]
fn a_folder_that_is_removed_and_made_again_is_emptied_after_a_new_version() {
    let site = Site::new();
    let later = [playbook(&[REMOVE, "file: {path: /srv/app/data, state: directory}"])];
    site.machine.boot(&publish(&site, "one", &later)).success();
    site.update(&publish(&site, "two", &later), "").success();
    assert_eq!(site.machine.sh("ls /srv/app/data").success().stdout, "");
    site.vm("drift").success();
}

#[test]
fn a_folder_is_filled_again_once_a_task_makes_it_in_place_of_removing_it() {
    let site = Site::new();
    let make = playbook(&["file: {path: /srv/app/data, state: directory}"]);
    let remove = with(playbook(&[REMOVE]), json!({"destination": "remove.yml"}));
    let first = json!({"compile_playbooks": true, "install_ansible": false, "runners": [remove]});
    site.machine.boot(&site.publish_spec(&first, &[])).success();
    site.update(&publish(&site, "seed", &[make]), "").success();
    site.machine.write("/srv/app/data/db", "damaged");
    site.vm("drift").failure();
    site.vm("drift --repair").success();
    assert_eq!(site.machine.read("/srv/app/data/db"), "seed");
}

#[test]
fn a_rollback_gives_back_an_inherited_mode_to_a_file_whose_folder_was_made_anew() {
    let site = Site::new();
    let version = |first: &[&str]| {
        let file = with(data("/srv/app/a", "file"), json!({"mode": "0755"}));
        let folder = "{name: make, file: {path: /srv/app, state: directory}}";
        let tasks = [first, &[folder, "copy: {dest: /srv/app/a, content: task}"]].concat();
        let spec = json!({"compile_playbooks": true, "runners": [file, playbook(&tasks)]});
        site.publish_spec(&spec, &[])
    };
    let mode = || site.machine.sh("stat -c %a /srv/app/a").stdout;
    site.machine.boot(&version(&[])).success();
    site.update(&version(&["file: {path: /srv/app, state: absent}"]), "").success();
    assert_eq!(mode(), "644\n");
    site.vm("rollback").success();
    assert_eq!(mode(), "755\n");
}
