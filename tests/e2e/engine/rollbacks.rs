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
    let absent = absent("/srv/key");
    let tasks = json!([{"hosts": "localhost", "tasks": [{"file": {"path": "/srv/key", "state": "absent"}}]}]);
    let task =
        json!({"type": "ansible-local", "destination": "a.yml", "content": tasks.to_string()});
    for runners in [vec![absent], vec![data("/srv/key", "a"), task]] {
        let site = Site::new();
        site.machine.sh("install -m 640 -o 4000 /dev/null /srv/key").success();
        site.boot(&[data("/srv/key", "a")]).success();
        let spec = json!({"compile_playbooks": true, "runners": runners});
        site.update(&site.publish_spec(&spec, &[]), "").success();
        assert!(!site.machine.exists("/srv/key"));
        site.vm("rollback").success();
        assert_eq!(site.machine.sh("stat -c '%a %u' /srv/key").stdout, "640 4000\n");
    }
}

const WORLD: &str =
    "cd /srv; find . -mindepth 1 -printf '%p %y %m %U %l\n' | sort; grep -r . | sort -s -t: -k1,1";

/// Runs `before`, boots the `earlier` tasks and runs `between`. The update to the `later` tasks must
/// then change /srv, a rollback must take all of that back, and a second one must make it again.
/// Returns what the update's dry run has said.
fn assert_taken_back([before, between]: [&str; 2], earlier: Value, later: Value) -> String {
    let mut said = String::new();
    for prunes in [false, true] {
        let site = Site::new();
        let world = || site.machine.sh(WORLD).success().stdout;
        site.machine.sh(&format!("set -e; cd /srv; {before}")).success();
        site.machine.boot(&publish_tasks(&site, earlier.clone(), prunes)).success();
        site.machine.sh(&format!("set -e; cd /srv; {between}")).success();
        let first = world();
        let stub = publish_tasks(&site, later.clone(), prunes);
        said = site.update(&stub, "--dry-run").success().stdout;
        site.update(&stub, "").success();
        let second = world();
        assert!(first != second || !prunes);
        for expected in [&first, &second] {
            site.vm("rollback --dry-run").success().never_says("stays");
            site.vm("rollback").success().never_says("stays");
            assert_eq!(world(), *expected, "with prune_removed: {prunes}");
            site.vm("drift").success();
        }
    }
    said
}

fn line(text: &str) -> Value {
    json!({"name": text, "lineinfile": {"path": "/srv/conf", "line": text, "create": true}})
}

#[test]
fn edits_come_back_in_their_order_and_with_the_text_around_them() {
    assert_taken_back([":", ":"], json!([line("a"), line("b")]), json!([line("b")]));
    let copy = json!({"copy": {"dest": "/srv/conf", "content": "whole"}});
    assert_taken_back(["echo theirs >conf", ":"], json!([line("a")]), json!([copy]));
}

#[test]
fn a_folder_that_one_bundle_made_and_the_next_removed_comes_back_with_its_users_files() {
    let folder = |state: &str| json!({"file": {"path": "/srv/data", "state": state}});
    let scripts = [":", "echo a year >data/work"];
    assert_taken_back(scripts, json!([folder("directory")]), json!([folder("absent")]));
}

#[test]
fn what_recurse_has_changed_comes_back() {
    let files =
        "mkdir -p d/sub; install -m 600 /dev/null d/sub/key; install -m 4755 /dev/null d/su";
    let recurse = json!({"file": {"path": "/srv/d", "recurse": true, "owner": "nobody"}});
    let open = json!({"file": {"path": "/srv/d/sub", "recurse": true, "mode": "0777"}});
    assert_taken_back([files, ":"], json!([line("a")]), json!([line("a"), recurse, open]));
}

#[test]
fn what_the_nodes_tar_has_changed_comes_back() {
    let archives = "mkdir app; echo theirs >app/conf; for n in 1 2; do
        mkdir -p /var/$n/only-$n; echo $n | tee /var/$n/{conf,only-$n/file}; ln -s only-$n /var/$n/link
        chmod 7$n$n /var/$n; tar -C /var/$n -cf /var/$n.tar .
    done";
    let unpack = |number: u8| {
        let archive = format!("/var/{number}.tar");
        let creates = format!("/srv/app/only-{number}");
        json!({"unarchive": {"src": archive, "dest": "/srv/app", "remote_src": true, "creates": creates}})
    };
    let said = assert_taken_back([archives, ":"], json!([unpack(1)]), json!([unpack(2)]));
    assert!(said.contains("write /srv/app/only-2/file"), "{said}");
    assert_taken_back([archives, ":"], json!([line("a")]), json!([line("a"), unpack(2)]));
}

#[test]
fn a_write_through_a_link_that_the_later_bundle_switched_is_foreseen_and_taken_back() {
    let tasks = |release: &str, content: &str| {
        let link = json!({"file": {"path": "/srv/current", "src": release, "state": "link"}});
        json!([link, {"name": "conf", "copy": {"dest": "/srv/current/conf", "content": content}}])
    };
    for content in ["same", "other"] {
        let scripts = ["mkdir 1 2; echo theirs >2/conf", ":"];
        let said = assert_taken_back(scripts, tasks("1", "same"), tasks("2", content));
        assert!(said.contains("a.yml#conf"), "{said}");
    }
}

fn removing_task(path: &str) -> Value {
    json!({"file": {"path": path, "state": "absent"}})
}

/// A machine on which `before` has run, that has booted `earlier` and been updated to `later`.
fn updated(before: &str, earlier: Value, later: Value) -> (Site, String) {
    let site = Site::new();
    site.machine.sh(&format!("set -e; cd /srv; {before}")).success();
    site.machine.boot(&publish_tasks(&site, earlier, false)).success();
    let stub = publish_tasks(&site, later, false);
    site.update(&stub, "").success();
    (site, stub)
}

#[test]
fn a_removed_folder_comes_back_although_it_was_made_again_and_no_file_of_either_is_lost() {
    let old = "mkdir -p d/sub; echo old | tee d/db d/sub/log d/only-old";
    let remake = json!({"file": {"path": "/srv/d", "state": "directory"}});
    for later in [json!([removing_task("/srv/d")]), json!([removing_task("/srv/d"), remake])] {
        let (site, _) = updated(old, json!([]), later);
        site.machine.sh("cd /srv; mkdir -p d; echo new | tee d/db d/sub d/only-new").success();
        site.vm("rollback --dry-run").success().says("/srv/d/db stays: it was made again");
        site.vm("rollback").success().says("the old one is /srv/d/db.removed-");
        let all =
            site.machine.sh("cd /srv/d; grep -r . | sed 's/-[0-9a-f]\\{8\\}//' | LC_ALL=C sort");
        let expected =
            "db.removed:old\ndb:new\nonly-new:new\nonly-old:old\nsub.removed/log:old\nsub:new\n";
        assert_eq!(all.stdout, expected);
    }
}

#[test]
fn a_file_that_every_boot_removes_comes_back_as_it_was_first() {
    let (site, later) = updated("echo first >db", json!([]), json!([removing_task("/srv/db")]));
    site.machine.write("/srv/db", "made again");
    site.machine.boot(&later).success();
    site.vm("rollback").success().never_says("stays");
    assert_eq!(site.machine.read("/srv/db"), "first\n");
}

#[test]
fn an_edit_stays_and_is_named_if_taking_it_back_would_lose_an_accounts_group() {
    let edit = json!({"lineinfile": {"path": "/etc/group", "line": "edited:x:4444:"}});
    let (site, _) = updated(":", json!([]), json!([edit, {"user": {"name": "lab"}}]));
    site.vm("rollback").success().says("/etc/group stays");
    site.machine.sh("getent group lab").success();
}

#[test]
fn what_a_changed_task_did_to_an_account_is_named() {
    let earlier = json!([{"user": {"name": "lab"}}]);
    let later = json!([{"user": {"name": "lab", "groups": "adm", "append": true}}]);
    updated(":", earlier, later).0.vm("rollback").success().says("the user lab stays");
}

#[test]
fn a_file_that_was_deleted_since_or_had_been_left_before_is_named() {
    let copy = json!([{"copy": {"dest": "/srv/conf", "content": "later"}}]);
    let (site, _) = updated("echo theirs >conf", json!([]), copy.clone());
    site.machine.sh("rm /srv/conf").success();
    site.vm("rollback").success().says("/srv/conf stays: something else has removed it");

    let (site, _) = updated(":", copy.clone(), json!([]));
    site.update(&publish_tasks(&site, copy, false), "").success();
    site.vm("rollback").success().says("/srv/conf stays: it was there already");
}

#[test]
fn a_reboot_with_the_old_stub_between_two_updates_does_not_weaken_the_rollback() {
    let copy = |path: &str| json!({"copy": {"dest": path, "content": "later"}});
    let folder = json!({"file": {"path": "/srv/new", "state": "directory"}});
    let later = json!([copy("/srv/conf"), folder, copy("/srv/new/file")]);
    let (site, later) = updated("echo theirs >conf", json!([]), later);
    for _ in 0..2 {
        site.machine.boot(&publish_tasks(&site, json!([]), false)).success();
    }
    site.update(&later, "").success();
    site.vm("rollback").success().never_says("stays");
    assert_eq!(site.machine.sh("cd /srv; ls; cat conf").stdout, "conf\ntheirs\n");
}

#[test]
fn a_file_on_a_disk_that_the_later_bundle_mounted_is_not_lost() {
    let site = Site::new();
    site.machine.write("/srv/disk/file", DATA);
    site.boot(&[data("/srv/data/file", "earlier")]).success();
    let mount = shell("mount.sh", "mount --bind /srv/disk /srv/data");
    site.update(&site.publish(&[mount, data("/srv/data/file", "later")]), "").success();
    let said = site.vm("rollback").success().stdout;
    assert_eq!(site.machine.read("/srv/data/file"), "earlier");
    site.boot(&[data("/srv/data/file", "earlier")]).success();
    let copy = said.split_whitespace().find(|word| word.contains("/claims/copy.")).expect(&said);
    assert_eq!(site.machine.read(copy), DATA);
}

const UNIT: &str = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";

#[test]
fn a_unit_stays_enabled_when_its_override_goes_and_is_enabled_again_when_it_returns() {
    let site = Site::new();
    site.machine.write("/usr/lib/systemd/system/vendor.service", UNIT);
    site.machine.sh("systemctl enable vendor").success();
    site.boot(&[tracer("a")]).success();
    let unit = |name| data(&format!("/etc/systemd/system/{name}.service"), UNIT);
    let enable = once(shell("enable.sh", "systemctl enable own"));
    site.update(&site.publish(&[unit("vendor"), unit("own"), enable]), "").success();
    for expected in ["vendor.service\n", "own.service\nvendor.service\n"] {
        site.vm("rollback").success();
        let wanted = "ls /etc/systemd/system/multi-user.target.wants | grep -x 'own.*\\|vendor.*'";
        assert_eq!(site.machine.sh(wanted).stdout, expected);
    }
}

#[test]
fn a_rollback_removes_what_a_killed_update_was_still_writing() {
    let site = Site::new();
    site.boot(&[tracer("a")]).success();
    for number in 0..20 {
        site.author.write(&format!("tree/{number}"), number.to_string());
    }
    let tree = json!({"type": "data", "destination": "/srv", "source": "tree"});
    site.machine.write("/run/stub", site.publish(&[tracer("a"), tree]));
    let kill = "strace -f -o /dev/null -P /srv -e inject=renameat,renameat2:signal=KILL";
    site.machine.sh(&format!("{kill} bootpack-vm update --stub /run/stub"));
    let drafts = || site.machine.sh("find /srv -name '.bootpack*'").stdout;
    assert_ne!(drafts(), "");
    site.vm("rollback").success();
    assert_eq!(drafts(), "");
}

#[test]
fn a_script_s_file_gets_its_usual_mode_back() {
    let site = Site::new();
    let script = shell("/srv/run.sh", "true");
    let mode = || site.machine.sh("stat -c %a /srv/run.sh").stdout;
    site.boot(&[with(script.clone(), json!({"mode": "0700"}))]).success();
    site.update(&site.publish(std::slice::from_ref(&script)), "").success();
    assert_eq!(mode(), "744\n");
    site.update(&site.publish(&[with(script, json!({"mode": "0755"}))]), "").success();
    site.vm("rollback").success();
    assert_eq!(mode(), "744\n");
}

#[test]
fn a_rollback_of_a_version_that_came_back_leaves_what_it_left_the_first_time() {
    let site = Site::new();
    let without = site.publish(&[tracer("one")]);
    site.boot(&[data("/srv/a", "file")]).success();
    for stub in [&without, &site.publish(&[tracer("two")]), &without] {
        site.update(stub, "").success();
    }
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/a"), "file");
}

#[test]
fn a_folder_that_pruning_has_left_comes_back_with_its_users_files() {
    let site = Site::new();
    let folder = json!({"file": {"path": "/srv/data", "state": "directory"}});
    site.machine.boot(&publish_tasks(&site, json!([folder]), true)).success();
    site.machine.write("/srv/data/work", DATA);
    site.update(&publish_tasks(&site, json!([{"debug": {"msg": "none"}}]), true), "").success();
    site.update(&publish_tasks(&site, json!([removing_task("/srv/data")]), true), "").success();
    site.vm("rollback").success();
    assert_eq!(site.machine.read("/srv/data/work"), DATA);
}

#[test]
fn a_file_that_a_task_only_seeded_gets_its_users_data_back() {
    let replace = json!({"copy": {"dest": "/srv/a", "content": "later"}});
    for seed in [
        json!({"copy": {"dest": "/srv/a", "content": "seed", "force": false}}),
        json!({"file": {"path": "/srv/a", "state": "touch", "modification_time": "preserve", "access_time": "preserve"}}),
    ] {
        assert_taken_back(["", "echo a year >a"], json!([seed]), json!([replace]));
    }
}

#[test]
fn a_once_playbook_that_was_pruned_gets_its_files_and_units_back_and_runs_no_command() {
    let site = Site::new();
    site.machine.write("/usr/lib/systemd/system/own.service", UNIT);
    let publish = |runner: Value| {
        let spec = json!({"compile_playbooks": true, "prune_removed": true, "runners": [runner]});
        site.publish_spec(&spec, &[])
    };
    let tasks = [
        "copy: {dest: /srv/a, content: ours}",
        "systemd: {name: own, enabled: true}",
        "shell: echo command >>/var/trace",
    ];
    site.machine.boot(&publish(once(playbook(&tasks)))).success();
    site.update(&publish(data("/srv/other", "")), "").success();
    assert!(!site.machine.exists("/srv/a"));
    site.vm("rollback").success();
    assert_eq!(site.machine.sh("cat /srv/a; systemctl is-enabled own").stdout, "oursenabled\n");
    assert_eq!(site.trace(), "command");
}

#[test]
fn a_unit_that_is_masked_again_is_disabled_too() {
    let unit =
        |is_on: bool| json!({"systemd": {"name": "own", "enabled": is_on, "masked": !is_on}});
    let install =
        format!("printf '{UNIT}' >/usr/lib/systemd/system/own.service; systemctl mask own");
    for earlier in [unit(false), json!({"debug": {"msg": "none"}})] {
        let (site, _) = updated(&install, json!([earlier]), json!([unit(true)]));
        site.vm("rollback").success();
        let links = "cd /etc/systemd/system; find . -name own.service -printf '%p %l'";
        assert_eq!(site.machine.sh(links).stdout, "./own.service /dev/null");
    }
}

#[test]
fn a_mount_point_comes_back_with_its_line_in_fstab() {
    let before = "mkdir home; echo 'server:/home /srv/home nfs defaults 0 0' >fstab";
    let mount = json!({"mount": {"path": "/srv/home", "state": "absent", "fstab": "/srv/fstab"}});
    assert_taken_back([before, ""], json!([{"debug": {"msg": "none"}}]), json!([mount]));
}

#[test]
fn a_file_gets_the_usual_mode_of_its_runner_s_new_type() {
    let site = Site::new();
    let mode = || site.machine.sh("stat -c %a /srv/a").stdout;
    site.boot(&[data("/srv/a", "true")]).success();
    site.update(&site.publish(&[shell("/srv/a", "true")]), "").success();
    assert_eq!(mode(), "744\n");
    site.vm("rollback").success();
    assert_eq!(mode(), "644\n");
}
