//! `prune_removed`.

use serde_json::{Value, json};

use crate::site::*;

const WORLD: &str =
    "cd /srv; find . -mindepth 1 -printf '%p %y %m %u %l\n' | sort; grep -r . | sort";

fn publish(site: &Site, runners: &[Value]) -> String {
    let spec = json!({"prune_removed": true, "compile_playbooks": true, "install_ansible": false});
    site.publish_spec(&with(spec, json!({ "runners": runners })), &[])
}

#[test]
fn an_update_a_boot_and_a_rollback_each_leave_the_machine_as_it_was_before_the_runners() {
    let site = Site::new();
    let before =
        "cd /srv; mkdir app; for f in conf app/theirs edited gone; do echo theirs >$f; done
        chown 4000 conf; chmod 600 conf; ln -s conf link";
    site.machine.sh(before).success();
    site.author.write("tree/theirs", "ours");
    site.author.write("tree/deep/file", "ours");
    (0..1500).for_each(|n| _ = site.author.write(&format!("many/{}/{n}", n % 3), n.to_string()));
    let full = publish(
        &site,
        &[
            with(data("/srv/conf", "ours"), json!({"mode": "0644", "owner": "root"})),
            once(data("/srv/new/deep/file", "ours")),
            data("/srv/link", "ours"),
            json!({"type": "data", "destination": "/srv/app", "source": "tree"}),
            json!({"type": "data", "destination": "/srv/many", "source": "many"}),
            absent("/srv/gone"),
            shell("/srv/script.sh", "true"),
            playbook(&["lineinfile: {path: /srv/edited, line: ours}"]),
        ],
    );
    let (empty, world) = (publish(&site, &[]), || site.machine.sh(WORLD).success().stdout);
    let original = world();
    site.machine.boot(&full).success();
    let applied = world();

    let plan = site.update(&empty, "--dry-run").success();
    plan.says("put back /srv/conf").says("remove /srv/new/deep/file");
    assert_eq!(world(), applied);
    site.update(&empty, "").success().says("what the script /srv/script.sh did stays");
    assert_eq!(world(), original);
    site.vm("rollback").success();
    assert_eq!(world(), applied);
    site.machine.boot(&empty).success().never_says("warning");
    assert_eq!(world(), original);
}

#[test]
fn a_changed_file_stays_and_other_runners_keep_their_part_of_a_shared_one() {
    let site = Site::new();
    site.author.write("tree/conf", "from the tree\n");
    site.machine.write("/srv/lines", "theirs\n");
    let tree = || json!({"type": "data", "destination": "/srv/app", "source": "tree"});
    let [one, two] = ["one", "two"]
        .map(|it| format!("{{name: {it}, lineinfile: {{path: /srv/lines, line: {it}}}}}"));
    let first = [
        tree(),
        data("/srv/app/conf", "override"),
        data("/srv/mine", "ours"),
        playbook(&[&one, &two]),
    ];
    site.machine.boot(&publish(&site, &first)).success();
    site.vm("drift").success();
    site.machine.write("/srv/mine", "someone's work");
    let update = site.update(&publish(&site, &[tree(), playbook(&[&two])]), "").success();
    update.says("warning: /srv/mine stays: something else has changed it");
    let files = site.machine.sh("cat /srv/{app/conf,lines,mine}").stdout;
    assert_eq!(files, "from the tree\ntheirs\ntwo\nsomeone's work");
}

#[test]
fn a_file_on_a_filesystem_that_a_step_mounts_goes_once_that_is_mounted() {
    let mut site = Site::new();
    let mount = || shell("mount", "mkdir -p /var/disk /srv/disk; mount --bind /var/disk /srv/disk");
    site.machine.boot(&publish(&site, &[mount(), data("/srv/disk/file", "ours")])).success();
    site.machine.reboot();
    site.machine.boot(&publish(&site, &[mount()])).success().says("removed /srv/disk/file");
    assert!(!site.machine.exists("/var/disk/file"));
}

#[test]
fn a_unit_is_disabled_before_its_file_goes() {
    let site = Site::new();
    let systemctl = "#!/bin/sh\n[ -e /etc/systemd/system/x.service ] && echo \"$*\" >>/var/trace";
    site.machine.write("/usr/local/sbin/systemctl", systemctl);
    site.machine
        .boot(&publish(&site, &[data("/etc/systemd/system/x.service", "[Unit]")]))
        .success();
    let enable =
        "cd /etc/systemd/system; mkdir -p a.target.wants; ln -s ../x.service a.target.wants";
    site.machine.sh(&format!("chmod +x /usr/local/sbin/systemctl; {enable}")).success();
    site.update(&publish(&site, &[]), "").success();
    assert_eq!(site.trace(), "disable --no-reload -- x.service");
    assert!(!site.machine.exists("/etc/systemd/system/x.service"));
}

#[test]
fn of_what_was_written_without_the_setting_only_a_file_whose_original_is_lost_stays() {
    let site = Site::new();
    site.machine.write("/srv/theirs", "0");
    let runners = [data("/srv/new", "1"), data("/srv/theirs", "1")];
    site.boot(&runners).success();
    site.update(&publish(&site, &runners), "").success();
    site.update(&publish(&site, &[]), "").success().says("/srv/theirs stays");
    assert_eq!(site.machine.sh("cat /srv/{new,theirs}").stdout, "1");
}

#[test]
fn a_mode_that_a_later_step_only_inherits_follows_the_earlier_step() {
    let site = Site::new();
    let version =
        |file: Value| publish(&site, &[file, playbook(&["copy: {dest: /srv/a, content: task}"])]);
    let plain = version(data("/srv/a", "file"));
    let private = version(with(data("/srv/a", "file"), json!({"mode": "0600"})));
    site.machine.boot(&plain).success();
    for (stub, expected) in [(private, "600\ntask"), (plain, "644\ntask")] {
        site.update(&stub, "").success();
        assert_eq!(site.machine.sh("stat -c %a /srv/a; cat /srv/a").stdout, expected);
    }
}

#[test]
fn an_inherited_mode_goes_with_its_step_although_a_tree_takes_the_path_over() {
    let site = Site::new();
    site.author.write("tree/a", "tree");
    let tree = json!({"type": "data", "destination": "/srv/app", "source": "tree"});
    let file = with(data("/srv/app/a", "file"), json!({"mode": "0600"}));
    let task = playbook(&["copy: {dest: /srv/app/a, content: task}"]);
    let plain = publish(&site, &[tree.clone(), task.clone()]);
    let private = publish(&site, &[tree, file, task]);
    let found = || site.machine.sh("stat -c %a /srv/app/a; cat /srv/app/a").stdout;
    site.machine.boot(&plain).success();
    site.update(&private, "").success();
    assert_eq!(found(), "600\ntask");
    site.vm("rollback").success();
    assert_eq!(found(), "644\ntask");
    site.update(&private, "").success();
    site.update(&plain, "").success();
    assert_eq!(found(), "644\ntask");
}

#[test]
fn the_text_of_a_pruned_task_does_not_come_back_from_below_an_edit() {
    let mut site = Site::new();
    let first = "lineinfile: {path: /srv/a, line: first, create: true}";
    let second = "lineinfile: {path: /srv/a, line: second}";
    let full = publish(&site, &[playbook(&[first, second, "copy: {dest: /srv/a, content: copy}"])]);
    for _ in 0..2 {
        site.machine.boot(&full).success();
        site.machine.reboot();
    }
    site.machine.boot(&publish(&site, &[playbook(&[first])])).success();
    assert_eq!(site.machine.read("/srv/a"), "first\n");
}

#[test]
fn a_boot_takes_away_the_mode_of_a_dropped_runner_although_an_edit_comes_first() {
    let mut site = Site::new();
    let tasks = playbook(&[
        "lineinfile: {path: /srv/a, line: first, create: true}",
        "copy: {dest: /srv/a, content: task}",
    ]);
    let private = with(data("/srv/a", "file"), json!({"mode": "0600"}));
    site.machine.boot(&publish(&site, &[tasks.clone(), private])).success();
    site.machine.reboot();
    site.machine.boot(&publish(&site, &[tasks])).success();
    assert_eq!(site.machine.sh("stat -c %a /srv/a; cat /srv/a").stdout, "644\ntask");
}

#[test]
fn a_file_that_is_no_longer_removed_hands_its_mode_and_owner_to_the_runner_that_writes_it() {
    let site = Site::new();
    site.machine.sh("install -m 640 -o 4000 /dev/null /srv/a").success();
    site.machine.boot(&publish(&site, &[absent("/srv/a")])).success();
    site.update(&publish(&site, &[data("/srv/a", "ours")]), "").success();
    assert_eq!(site.machine.sh("stat -c '%a %u' /srv/a").stdout, "640 4000\n");
}

#[test]
fn a_dropped_task_s_mode_goes_although_the_file_has_had_a_new_version_since() {
    let site = Site::new();
    let close = playbook(&["file: {path: /srv/a, mode: '0600'}"]);
    let mode = || site.machine.sh("stat -c %a /srv/a").stdout;
    site.machine.boot(&publish(&site, &[data("/srv/a", "1"), close.clone()])).success();
    site.update(&publish(&site, &[data("/srv/a", "2"), close]), "").success();
    assert_eq!(mode(), "600\n");
    site.update(&publish(&site, &[data("/srv/a", "2")]), "").success();
    assert_eq!(mode(), "644\n");
}
