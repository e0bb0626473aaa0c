//! What is left after a run, and who is affected during one.

use bootpack_tests::tools;
use serde_json::json;

use crate::site::*;
use crate::{Lab, script};

/// Succeeds if the usual clients reach the real servers, also through `sudo` and `su`.
const CLIENTS_WORK: &str = "sudo curl -fsS https://files.test/file | grep -q new
    su - ada -c 'git ls-remote https://files.test/code.git' | grep -q v1
    /usr/lib/apt/apt-helper download-file https://files.test/file /run/lock/by-apt >/dev/null
    grep -q new /run/lock/by-apt; rm /run/lock/by-apt";

fn lab_with_recording(spec: &serde_json::Value) -> (Lab, String) {
    let mut lab = Lab::new();
    lab.servers.put("file", "old");
    lab.servers.commit("code.git", "file", "text", "v1");
    lab.sh("touch /run/go");
    let stub = lab.record(spec);
    lab.servers.put("file", "new");
    (lab, stub)
}

#[test]
fn a_step_that_rebuilds_the_systems_authorities_keeps_ours_only_for_the_run() {
    let fetch = "update-ca-certificates; curl -fsS https://files.test/file
        echo '# mine' >>/etc/ssl/certs/ca-certificates.crt";
    let (lab, stub) = lab_with_recording(&script(fetch));
    lab.sh("update-ca-certificates --fresh");
    let before = lab.system();
    lab.site.machine.boot(&stub).success().says("old");
    assert_eq!(
        lab.sh("cd /etc/ssl/certs; tail -n 1 ca-certificates.crt; sed -i '$d' ca-certificates.crt"),
        "# mine"
    );
    assert_eq!(lab.system(), before);
}

#[test]
fn a_step_that_saves_the_runs_proxy_as_a_setting_fails() {
    let save = script(r#"echo "proxy = $http_proxy" >/etc/tool.conf"#);
    Lab::new().boot("record", &save).failure().says("into /etc/tool.conf");
}

#[test]
fn other_users_and_services_are_not_affected_by_a_run_and_cannot_fail_it() {
    let fetch =
        shell("fetch.sh", "curl -fsS https://files.test/file; echo $https_proxy >/srv/proxy");
    let (lab, stub) = lab_with_recording(&json!({"runners": [fetch, gate("gate")]}));
    let run = lab.site.start(&stub);
    lab.site.await_file("/run/executor");
    lab.sh(CLIENTS_WORK);
    lab.site
        .machine
        .sh("su ada -c 'curl -x $(cat /srv/proxy) http://files.test/unknown'")
        .never_says("403");
    lab.sh("touch /run/go");
    finish(run).success();
}

#[test]
fn a_daemon_reaches_the_network_after_the_run_also_if_that_was_killed() {
    let daemon = "setsid su ada -c 'until [ -e /run/ask ]; do sleep 0.05; done
        curl -fsS https://files.test/file http://files.test/file >/run/lock/answer.new
        mv /run/lock/answer.new /run/lock/answer' >/dev/null 2>&1 &";
    let (mut lab, stub) =
        lab_with_recording(&json!({"runners": [shell("daemon.sh", daemon), gate("gate")]}));
    for ending in ["touch /run/go", "kill -KILL $(cat /run/executor)"] {
        lab.new_machine();
        let before = lab.system();
        let run = lab.site.start(&stub);
        lab.site.await_file("/run/executor");
        lab.sh(ending);
        finish(run);
        eventually("the clean-up", || lab.system() == before);
        lab.sh("touch /run/ask");
        lab.site.await_file("/run/lock/answer");
        assert_eq!(lab.sh("cat /run/lock/answer"), "newnew");
        eventually("the relay's end", || !lab.site.is_running("/proc/self/exe relay"));
    }
}

#[test]
fn after_a_power_cut_clients_work_and_the_next_run_of_any_bundle_removes_the_rest() {
    let fetch = shell("fetch.sh", "update-ca-certificates; curl -fsS https://files.test/file");
    let (mut lab, stub) = lab_with_recording(&json!({"runners": [fetch, gate("gate")]}));
    lab.sh("update-ca-certificates --fresh");
    let before = lab.system();
    let run = lab.site.start(&stub);
    lab.site.await_file("/run/executor");
    lab.site.machine.reboot();
    finish(run);
    assert_ne!(lab.system(), before);
    lab.sh(CLIENTS_WORK);
    lab.boot("live", &json!({"bundle_name": "other", "runners": [tracer("other")]})).success();
    assert_eq!(lab.system(), before);
}

/// Each file is put in place by a rename, and removed by an unlink.
#[test]
fn a_kill_at_each_stage_of_set_up_and_clean_up_leaves_the_clients_working() {
    let (Some(_), Some(pip)) = (tools::find("strace"), tools::find("pip")) else { return };
    let (lab, stub) = lab_with_recording(&script("curl -fsS https://files.test/file"));
    lab.servers.put("simple/tool/tool-1.0.tar.gz", "");
    let pip = format!(
        "sudo {} index versions tool --cert /etc/ssl/certs/ca-certificates.crt -i https://files.test/simple \
         --disable-pip-version-check | grep -q 1.0",
        pip.display()
    );
    let before = lab.system();
    lab.site.machine.boot(&stub).success();
    let pin = |name| stub.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let boot = format!(
        "bootpack-vm boot --store gs://site/default/default --manifest {} --key {}",
        pin("manifest="),
        pin("key=")
    );
    let mut states = std::collections::HashSet::new();
    // The watchdog would tidy up at once.
    let no_watchdog = "inject=clone:error=EAGAIN:when=1";
    for call in ["renameat,renameat2", "unlinkat"] {
        for count in 1.. {
            let killed = lab.site.machine.sh(&format!(
                "strace -o /dev/null -e trace={call},clone -e {no_watchdog} -e inject={call}:signal=KILL:when={count} {boot}"
            ));
            if killed.code == Some(0) {
                break;
            }
            let state = lab.system().replace(|letter: char| letter.is_ascii_hexdigit(), "");
            let is_trusted =
                lab.sh("grep -c bootpack-downloads /etc/ssl/certs/ca-certificates.crt || true");
            if states.insert((state, is_trusted)) {
                lab.sh(&format!("{CLIENTS_WORK}\n{pip}"));
            }
            lab.site.machine.boot(&stub).success();
            assert_eq!(lab.system(), before, "{call} {count}");
        }
    }
    assert!(states.len() >= 8, "{}", states.len());
}
