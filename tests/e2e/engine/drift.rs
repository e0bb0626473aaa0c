//! `bootpack-vm drift`, and the watchers of what is put back.

use bootpack_tests::Finished;
use serde_json::{Value, json};

use crate::site::*;

const PLAYBOOK: &str = "
- hosts: localhost
  tasks:
  - {name: line, lineinfile: {path: /srv/lines, line: ours, create: true}, notify: reload}
  - {name: build, shell: 'echo build >>/var/trace; touch /srv/built', args: {creates: /srv/built}}
  - {name: always, shell: 'echo command >>/var/trace'}
  - {name: mount, ansible.posix.mount: {path: /srv/scratch, src: tmpfs, fstype: tmpfs, state: mounted}}
  handlers:
  - {name: reload, shell: 'echo handler >>/var/trace'}
";

fn with_state(result: &Value, state: &str) -> String {
    let steps = result["steps"].as_array().unwrap().iter().filter(|step| step["state"] == state);
    let ids = steps.map(|step| step["id"].as_str().unwrap().trim_start_matches("runner:"));
    ids.collect::<Vec<_>>().join(" ")
}

fn watcher(name: &str, watched: &str) -> Value {
    with(once(tracer(name)), json!({ "watch": watched }))
}

#[test]
fn drift_names_what_differs_and_a_repair_runs_only_handlers_and_watchers() {
    let site = Site::new();
    site.author.write("tree/file", "ours");
    let spec = json!({"compile_playbooks": true, "install_ansible": false, "set_ofi_cloud_rdma_tunables": true, "runners": [
        tracer("script"),
        data("/srv/content", "ours"),
        with(data("/srv/mode", "ours"), json!({"mode": "0600"})),
        with(data("/srv/owner", "ours"), json!({"owner": "4000"})),
        data("/srv/intact", "ours"),
        json!({"type": "data", "destination": "/srv/tree", "source": "tree"}),
        json!({"type": "ansible-local", "destination": "site.yml", "content": PLAYBOOK}),
        watcher("first", "/srv/content"),
        watcher("second", "first"),
        watcher("idle", "/srv/intact"),
    ]});
    site.machine.boot(&site.publish_spec(&spec, &[])).success();
    site.trace();
    site.cloud.clear_requests();
    let clean = site.vm("drift --json").success().json();
    assert_eq!(with_state(&clean, "not_checkable"), "script site.yml#always first second idle");
    assert_eq!(site.cloud.requests().len(), 0);

    let damage = "cd /srv; echo x >content; chmod 644 mode; chown 0 owner; : >lines
        umount scratch; rm tree/file built /etc/profile.d/set_ofi*";
    site.machine.sh(damage).success();
    let found = with_state(&site.vm("drift --json").failure().json(), "differs");
    let runners =
        "/srv/content /srv/mode /srv/owner /srv/tree site.yml#line site.yml#build site.yml#mount";
    assert_eq!(found.split_once(' ').unwrap().1, runners);
    site.vm("drift").failure().says("/srv/mode has another mode or owner");
    assert_eq!(
        (site.trace(), site.machine.read("/srv/content")),
        (String::new(), "x\n".to_owned())
    );

    let repaired = site.vm("drift --repair --json").failure().json();
    assert_eq!(with_state(&repaired, "differs"), "site.yml#build");
    assert_eq!(site.trace(), "handler first second");
    site.vm("rerun 'site.yml#build'").success();
    site.vm("drift --repair").success().says("matches");
    assert_eq!(site.trace(), "build");
    site.vm("status").success();
    site.machine.sh("pgrep -a 'bootpack|^exe$'").failure();
}

#[test]
fn a_watcher_runs_when_a_boot_puts_its_file_back_and_is_owed_until_it_succeeds() {
    let site = Site::new();
    let restart = shell("restart", "echo restart >>/var/trace; [ ! -e /srv/fail ]");
    let stub = site
        .publish(&[data("/srv/conf", "ours"), with(once(restart), json!({"watch": "/srv/conf"}))]);
    for (damage, trace) in [("", "restart"), ("", ""), ("rm /srv/conf", "restart"), ("", "")] {
        site.machine.sh(damage).success();
        site.machine.boot(&stub).success();
        assert_eq!(site.trace(), trace);
    }
    site.machine.sh("rm /srv/conf; touch /srv/fail").success();
    site.vm("drift --repair").failure();
    site.vm("drift").failure().says("runner:restart: it has yet to run again");
    site.machine.sh("rm /srv/fail").success();
    site.vm("drift --repair").success();
    assert_eq!(site.trace(), "restart restart");
}

#[test]
fn a_machine_without_local_ssds_has_not_drifted_from_the_option() {
    let site = Site::new();
    let spec = json!({"local_ssd_filesystem": {"mountpoint": "/mnt/ssd"}});
    site.machine.sh("rm -f /usr/bin/systemctl").success();
    site.machine.boot(&site.publish_spec(&spec, &[])).success();
    site.vm("drift").success().says("this machine has no local SSD");
}

#[test]
fn a_repair_does_not_finish_a_failed_boot_or_hide_it() {
    let site = Site::new();
    site.boot(&[data("/srv/early", "ours"), shell("mount", "false"), data("/srv/late", "ours")])
        .failure();
    site.machine.sh("rm /srv/early").success();
    assert_eq!(
        with_state(&site.vm("drift --repair --json").failure().json(), "not_applied"),
        "mount /srv/late"
    );
    assert_eq!(
        (site.machine.exists("/srv/early"), site.machine.exists("/srv/late")),
        (true, false)
    );
    site.vm("status").failure().says("runner:mount");
}

#[test]
fn a_repair_of_an_unpacked_archive_ends_as_its_first_boot_did() {
    let folder = json!({"file": {"path": "/srv/app", "state": "directory"}});
    let later = json!({"file": {"path": "/srv/app", "state": "directory", "mode": "0750"}});
    for owner in [None, Some("nobody")] {
        let site = Site::new();
        let pack =
            "mkdir -p app/bin; cd app; echo a >bin/tool; echo b >bin/data; ln bin/data bin/same
            chmod 4755 bin/tool; tar --owner=1234 --group=1234 -cf ../app.tar .";
        Finished::of(site.author.program("sh").args(["-ec", pack])).success();
        let mut unpack = json!({"unarchive": {"src": "/var/app.tar", "dest": "/srv/app"}});
        owner.inspect(|owner| unpack["unarchive"]["owner"] = json!(owner));
        let content = json!([{"hosts": "all", "tasks": [folder, unpack, later]}]).to_string();
        let runners = json!([
            {"type": "data", "destination": "/var/app.tar", "source": "app.tar"},
            {"type": "ansible-local", "destination": "a.yml", "content": content},
        ]);
        let spec = json!({"compile_playbooks": true, "runners": runners});
        site.machine.boot(&site.publish_spec(&spec, &[])).success();
        site.vm("drift").success();
        let tree = || site.machine.sh("find /srv/app -printf '%p %m %U:%G %n\\n' | sort").stdout;
        let first = tree();
        site.machine.sh("rm /srv/app/bin/data").success();
        site.vm("drift --repair").success();
        assert_eq!(tree(), first);
    }
}

#[test]
fn a_script_s_own_file_is_checked_and_put_back_without_running_the_script() {
    let site = Site::new();
    let script = "echo tool >>/var/trace\n";
    let stub = site.publish(&[shell("/srv/tool", script), shell("/srv/passing", "rm $0")]);
    site.machine.boot(&stub).success();
    site.trace();
    site.vm("drift").success();

    site.machine.write("/srv/tool", "edited");
    site.vm("drift").failure().says("/srv/tool has other content");
    site.vm("drift --repair").success().says("repaired       runner:/srv/tool");
    assert_eq!(site.machine.read("/srv/tool"), script);

    site.machine.sh("chmod 777 /srv/tool").success();
    site.vm("drift").failure().says("/srv/tool has another mode or owner");

    site.machine.sh("rm /srv/tool").success();
    site.update(&stub, "--dry-run").success().says("runner:/srv/tool (file): /srv/tool is missing");
    let result = site.update(&stub, "--json").success().json();
    assert_eq!(result["skipped"], json!(["runner:/srv/tool", "runner:/srv/passing"]));
    assert_eq!(site.machine.sh("stat -c '%n %a' /srv/*").stdout, "/srv/tool 744\n");
    assert_eq!(site.trace(), "");
}
