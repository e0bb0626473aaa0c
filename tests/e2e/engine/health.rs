//! Runners with `run: check`, and `bootpack-vm health`.

use std::fs;

use bootpack_tests::cloud::Scope;
use bootpack_tests::tools;
use serde_json::{Value, json};

use crate::site::*;

/// Keeps one node's state and reason in files, and notes each update.
const SCONTROL: &str = r#"#!/bin/bash
cd /srv
case "$1 $2 $3" in
"show node n1")
  echo "NodeName=n1 Arch=x86_64 CoresPerSocket=1"
  echo "   State=$(cat state) ThreadsPerCore=1 TmpDisk=0 Weight=1"
  [ ! -e reason ] || echo "   Reason=$(cat reason) [root@1798890000]" ;;
"update NodeName=n1 State=DRAIN")
  [[ $4 == Reason=?* ]] || { echo You must specify a reason >&2; exit 1; }
  echo IDLE+DRAIN >state; printf %s "${4#Reason=}" >reason; echo drain >>updates ;;
"update NodeName=n1 State=UNDRAIN") echo IDLE >state; rm reason; echo undrain >>updates ;;
*) echo "Node $3 not found"; exit 1 ;;
esac
"#;

fn as_check(runner: Value) -> Value {
    with(runner, json!({"run": "check"}))
}

/// It leaves its name in the trace, and fails while /srv/NAME exists.
fn check(name: &str) -> Value {
    let test = format!("[ ! -e /srv/{name} ] || {{ echo {name} is broken; exit 4; }}");
    as_check(shell(name, &format!("echo {name} >>/var/trace; {test}")))
}

fn install(site: &Site, name: &str, script: &str) {
    site.machine.write(&format!("/usr/local/bin/{name}"), script);
    site.machine.sh(&format!("chmod +x /usr/local/bin/{name}")).success();
}

fn slurm_node() -> Site {
    let site = Site::new();
    install(&site, "scontrol", SCONTROL);
    site.machine.sh("hostname n1.example.internal; echo IDLE >/srv/state").success();
    site
}

#[test]
fn a_check_runs_in_its_place_at_every_boot_and_is_left_out_of_a_bake() {
    let site = Site::new();
    let spec = json!({"runners": [tracer("before"), check("gpus"), tracer("after")]});
    site.machine.write("/srv/gpus", "");
    site.machine.boot(&site.publish_spec(&spec, &["--stage", "image"])).success();
    assert_eq!(site.trace(), "before after");

    let stub = site.publish_spec(&spec, &[]);
    site.machine.boot(&stub).failure().says("runner:gpus failed");
    assert_eq!(site.trace(), "before gpus");
    site.vm("drift --repair").failure().says("not applied    runner:gpus");
    site.vm("status").failure();
    site.machine.sh("rm /srv/gpus").success();
    site.vm("rerun --from gpus").success();
    assert_eq!(site.trace(), "gpus after");

    site.machine.boot(&stub).success();
    site.vm("drift --repair").success().never_says("gpus");
    assert_eq!(site.trace(), "before gpus after");
}

#[test]
fn every_update_and_rollback_ends_with_the_checks() {
    let site = Site::new();
    let version = |text: &str, checks: &[Value]| {
        let watcher = with(once(tracer("restart")), json!({"watch": "/srv/conf"}));
        site.publish(&[checks, &[data("/srv/conf", text), watcher, tracer("idle")]].concat())
    };
    let old = version("old", &[check("gpus")]);
    let new = version("new", &[check("gpus"), check("links")]);
    site.machine.boot(&old).success();
    site.trace();

    site.update(&new, "--dry-run").success().says("runner:links (check)");
    site.update(&new, "").success();
    assert_eq!(site.trace(), "restart gpus links");
    assert_eq!(site.update(&new, "--json").success().json()["state"], "unchanged");
    assert_eq!(site.trace(), "gpus links");

    site.machine.write("/srv/links", "");
    let failed = site.update(&new, "--json").failure().json();
    assert_eq!(failed["state"], "failed");
    assert_eq!(failed["error"]["step"], "runner:links");
    site.trace();

    site.machine.write("/srv/gpus", "");
    site.vm("rollback").failure().says("runner:gpus failed").never_says("runner:links");
    assert_eq!(site.trace(), "restart gpus");
    site.machine.sh("rm /srv/gpus").success();
    site.vm("rollback").success();
    assert_eq!(site.trace(), "gpus");
    assert_eq!(site.machine.read("/srv/conf"), "old");
}

#[test]
fn checks_and_scripts_find_earlier_files_with_bare_names() {
    let site = Site::new();
    let version = |number: u32| {
        site.publish(&[
            data("library", "echo library >>/var/trace"),
            as_check(shell("probe", ". ./library")),
            shell("user", &format!("bash ./probe # {number}")),
        ])
    };
    site.machine.boot(&version(1)).success();
    site.update(&version(2), "").success();
    site.vm("health").success();
    assert_eq!(site.trace(), ["library"; 5].join(" "));
}

#[test]
fn checks_wait_for_a_reboot_and_cannot_ask_for_one() {
    let site = Site::new();
    site.boot(&[check("gpus")]).success();
    site.trace();
    let driver = with(tracer("driver"), json!({"reboot": true}));
    site.update(&site.publish(&[check("gpus"), driver]), "").failure().says("[reboot-owed]");
    assert_eq!(site.trace(), "driver");

    let asking = as_check(shell("asking", "touch $BOOTPACK_REBOOT_FILE"));
    site.update(&site.publish(&[asking]), "").failure().says("which a check cannot have");
}

#[test]
fn the_checks_of_a_nested_bundle_run_and_count_as_no_change() {
    let site = Site::new();
    let inner = [data("/srv/conf", "ours"), tracer("script"), check("gpus")];
    let inner = site.publish_spec(&json!({"bundle_name": "inner", "runners": inner}), &[]);
    let middle = json!({"bundle_name": "middle", "runners": [shell("inner.sh", &inner)]});
    let stub = site.publish(&[
        data("/srv/outer", "ours"),
        with(shell("middle.sh", &site.publish_spec(&middle, &[])), json!({"watch": "/srv/outer"})),
        with(once(tracer("watcher")), json!({"watch": "middle.sh"})),
        shell("reader", "cat /srv/conf; echo reader >>/var/trace"),
    ]);
    site.machine.boot(&stub).success();
    site.trace();
    assert_eq!(site.update(&stub, "--json").success().json()["state"], "unchanged");
    site.vm("drift --repair").success();
    assert_eq!(site.trace(), "gpus");

    site.machine.write("/srv/gpus", "");
    site.vm("health").failure().says("default/inner is not healthy");
    site.update(&stub, "").failure();
    site.update(&site.publish(&[]), "").success();
    site.vm("health").success().never_says("inner");

    let spec = json!({"runners": [as_check(shell("inner.sh", &inner))]});
    site.author.write("stub-as-check.json", spec.to_string());
    site.author.run(&["plan", "stub-as-check.json"]).failure().says("cannot have `run: check`");
}

#[test]
fn a_check_neither_watches_nor_is_watched() {
    let site = Site::new();
    for (runners, problem) in [
        ([check("a"), with(tracer("b"), json!({"watch": "a"}))], "`watch` names the check"),
        ([tracer("a"), with(check("b"), json!({"watch": "a"}))], "`watch` cannot be set"),
    ] {
        site.author.write("spec.json", json!({ "runners": runners }).to_string());
        site.author.run(&["check", "spec.json"]).failure().says(problem);
    }
}

#[test]
fn health_runs_every_check_and_the_constraints_and_leaves_no_trace() {
    let site = Site::new();
    site.machine.write("/etc/os-release", "ID=rocky\nVERSION_ID=8.10\n");
    let runners = [data("/srv/conf", "ours"), tracer("script"), check("gpus"), check("links")];
    let stub = site.publish_spec(&json!({"base": ["rocky@8"], "runners": runners}), &[]);
    site.machine.boot(&stub).success();
    site.trace();
    site.cloud.clear_requests();
    let list =
        "find /var/lib/bootpack /var/log/bootpack /run/bootpack -type f | sort | xargs md5sum";
    let before = site.machine.sh(list).success().stdout;
    site.vm("health").success().says("passed  runner:links");

    site.machine.sh("touch /srv/gpus; rm /srv/conf").success();
    site.machine.write("/etc/os-release", "ID=rocky\nVERSION_ID=9.4\n");
    let result = site.vm("health --json").exits(1).json();
    let checks = result["checks"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(checks.map(|check| json!([check["id"], check["detail"]]))),
        json!([
            ["constraints", "wanted base rocky@8, found rocky@9.4"],
            ["runner:gpus", "gpus is broken (the script exited with code 4)"],
            ["runner:links", null],
        ])
    );
    assert_eq!(site.trace(), "gpus links gpus links");
    assert_eq!(site.machine.sh(list).stdout, before);
    assert_eq!(site.cloud.requests().len(), 0);

    site.vm("drift --repair").failure().says("constraints: wanted base rocky@8, found rocky@9.4");
    assert!(!site.machine.exists("/srv/conf"));
    site.vm("status").success();
}

#[test]
fn health_drains_with_the_reason_and_lifts_only_its_own_drain() {
    let site = slurm_node();
    site.boot(&[check("gpus"), check("links")]).success();
    let after = |change: &str, code: i32| {
        site.machine.sh(&format!("cd /srv; {change}")).success();
        site.vm("health --drain --json").exits(code).json()["drain"].clone()
    };
    assert_eq!(after("", 0), "in_service");
    assert_eq!(after("touch links", 1), "drained");
    assert_eq!(after("", 1), "drained");
    assert_eq!(after("touch gpus", 1), "drained");
    assert_eq!(
        site.machine.read("/srv/reason"),
        "bootpack health: runner:gpus: gpus is broken (the script exited with code 4)"
    );
    assert_eq!(after("rm gpus links", 0), "resumed");
    assert_eq!(after("echo IDLE+DRAIN >state; echo new fans >reason", 0), "left_alone");
    assert_eq!(after("touch gpus", 1), "left_alone");
    assert_eq!(site.machine.read("/srv/updates"), "drain\ndrain\nundrain\n");

    let unknown = site.machine.sh("SLURMD_NODENAME=n2 bootpack-vm health --drain").failure();
    unknown.says("Node n2 not found").says("[slurm-failed]");
}

#[test]
fn a_check_that_hangs_drains_the_node_and_no_secret_is_in_the_reason() {
    let site = slurm_node();
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let secret = site.cloud.add_secret("token", "correct-horse-battery");
    let script = "[ ! -e /srv/hang ] || { echo trying $(cat /srv/token); sleep 9876; }";
    let hanging = with(as_check(shell("mounts", script)), json!({"retries": 50, "timeout": "1h"}));
    site.boot(&[json!({"type": "data", "destination": "/srv/token", "secret": secret}), hanging])
        .success();
    site.machine.write("/srv/hang", "");
    site.vm("health --drain --timeout 5s").exits(1).never_says("horse");
    let reason = site.machine.read("/srv/reason");
    assert!(reason.contains("trying") && reason.contains("timed out"), "{reason}");
    assert!(!reason.contains("horse") && !site.is_running("sleep 9876"), "{reason}");
}

#[test]
fn health_does_not_wait_for_a_run_or_judge_the_node_meanwhile() {
    let site = slurm_node();
    site.machine.write("/srv/gpus", "");
    let boot = site.start(&site.publish(&[gate("slow"), check("gpus")]));
    site.await_file("/run/executor");
    assert_eq!(site.vm("health --drain --json").exits(3).json()["state"], "busy");
    site.machine.write("/run/go", "");
    finish(boot).failure();
    site.machine
        .sh("flock /run/bootpack/control/default*.lock bootpack-vm health --drain")
        .exits(3);
    assert!(!site.machine.exists("/srv/updates"));
}

#[test]
fn the_example_finds_a_lost_gpu_link_or_mount() {
    let site = slurm_node();
    install(&site, "nvidia-smi", "#!/bin/sh\ncat /srv/gpus");
    install(&site, "rdma", "#!/bin/sh\ncat /srv/links");
    let well = "cd /srv; seq -f '%g, 0' 0 7 >gpus
        seq -f 'link mlx5_%g/1 state ACTIVE physical_state LINK_UP netdev eth' 0 7 >links";
    site.machine.sh(well).success();
    let example = fs::read_to_string(tools::checkout().join("examples/health-checks.yaml"));
    let spec = example.unwrap().replace("constraints: gpus=8", "");
    let spec = spec.replace("retries: 3", "").replace("/home, /opt/apps", "/srv/apps");
    site.machine.sh("mkdir /srv/apps; mount -t tmpfs apps /srv/apps").success();
    site.machine.boot(&site.author.publish(&spec, &["--store", "gs://site"])).success();
    for (damage, reason) in [
        ("sed -i 3d gpus", "the driver sees 7 of 8 GPUs"),
        ("sed -i 's/^5, 0/5, 2/' gpus", "GPU 5 has 2 uncorrected memory errors"),
        ("rm gpus", "nvidia-smi failed"),
        ("sed -i 2s/ACTIVE/DOWN/ links", "7 of 8 RDMA links are active"),
        ("umount apps", "/srv/apps is not mounted"),
    ] {
        site.machine.sh(&format!("{well}; {damage}; /usr/local/sbin/node-health")).exits(1);
        let found = site.machine.read("/srv/reason");
        assert!(found.contains(reason), "{found}");
    }
}
