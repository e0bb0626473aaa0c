//! `bootpack try`. The tests run it inside a throw-away machine, so that even a sandbox that
//! leaked could not reach the real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Author, Finished, Machine, author, tools};
use serde_json::{Value, json};

use crate::shell;

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

struct Laptop {
    machine: Machine,
    author: Author,
}

impl Laptop {
    fn new(machine: Machine) -> Self {
        let author = author!();
        fs::copy(env!("CARGO_BIN_EXE_bootpack"), author.path("bootpack")).unwrap();
        // The test machine covers parts of /proc, and a user namespace then may not mount its own.
        machine.sh("mkdir /run/proc && mount -t proc proc /run/proc").success();
        Self { machine, author }
    }

    fn trial(&self, before: &str, spec: &Value, flags: &str) -> Finished {
        let spec = self.author.write("spec.json", spec.to_string());
        fs::set_permissions(&spec, PermissionsExt::from_mode(0o644)).unwrap();
        let bootpack = self.author.path("bootpack");
        self.machine.sh(&format!("{before} {bootpack:?} try {spec:?} {flags}"))
    }
}

#[test]
fn the_readme_s_example_shows_results_times_and_files() {
    let laptop = Laptop::new(Machine::offline());
    let spec = fs::read(tools::checkout().join("examples/hello.yaml")).unwrap();
    let (spec, bootpack) =
        (laptop.author.write("hello.yaml", spec), laptop.author.path("bootpack"));

    let tried = laptop.machine.sh(&format!("{bootpack:?} try {spec:?}")).success();

    tried
        .says("Scratch space is ready")
        .says(" ms  runner:make-scratch.sh")
        .says("added    /etc/cluster/motd");
    laptop
        .machine
        .sh("! compgen -G '/tmp/bootpack-try-*' && ! ls /etc/cluster /var/lib/bootpack")
        .success();
}

#[test]
fn root_and_an_ordinary_user_see_the_same_changes_and_the_host_none() {
    let laptop = Laptop::new(Machine::offline());
    laptop
        .machine
        .sh("echo host >/etc/edited; echo host >/etc/doomed; echo host >/etc/opened")
        .success();
    let script = "set -e; echo more >>/etc/edited; rm /etc/doomed; : >>/etc/opened; sleep 600 &";
    let spec = json!({"runners": [
        {"type": "data", "destination": "/usr/local/bin/new", "content": "x"},
        shell("edit.sh", script),
    ]});

    for user in ["", AS_NOBODY] {
        let result = laptop.trial(user, &spec, "--json").success().json();
        assert_eq!(result["state"], "succeeded");
        assert_eq!(result["runs"][0]["steps"][1]["outcome"], "succeeded");
        let expected = json!([
            {"path": "/etc/doomed", "change": "removed"},
            {"path": "/etc/edited", "change": "changed"},
            {"path": "/usr/local/bin/new", "change": "added"},
        ]);
        assert_eq!(result["changes"], expected, "as {user:?}");
        assert_eq!(
            laptop.machine.sh("cat /etc/edited /etc/doomed").success().stdout,
            "host\nhost\n"
        );
        assert!(!laptop.machine.exists("/usr/local/bin/new"));
    }
}

#[test]
fn the_sandbox_has_no_disks_no_kernel_settings_and_no_network_unless_asked() {
    let cloud = Cloud::start();
    let laptop = Laptop::new(Machine::start(cloud.vm_env()));
    let probe = format!(
        "[[ -z $(find /dev -type b) ]] && echo no-disks
         mount -t tmpfs x /mnt || echo no-mounts
         [[ -w /proc/sys/vm/swappiness ]] || echo no-sysctl
         [[ -z $(ls -A /root) ]] && echo no-home
         curl -so /dev/null {} && echo online || echo offline",
        cloud.url()
    );
    let spec = json!({"runners": [shell("probe.sh", &probe)]});

    for user in ["", AS_NOBODY] {
        let closed = laptop.trial(user, &spec, "").success().says("offline");
        closed.says("no-disks").says("no-mounts").says("no-sysctl").says("no-home");
        laptop.trial(user, &spec, "--network").success().says("online");
    }
}

#[test]
fn a_failure_or_a_reboot_ends_the_trial_and_is_shown() {
    let laptop = Laptop::new(Machine::offline());
    let failing = json!({"runners": [shell("bad.sh", "exit 3"), shell("next.sh", "true")]});
    laptop.trial("", &failing, "").failure().says("FAILED").says("1 step not reached");

    let rebooting = json!({"runners": [shell("kernel.sh", "touch \"$BOOTPACK_REBOOT_FILE\""), shell("next.sh", "true")]});
    assert_eq!(laptop.trial("", &rebooting, "--json").success().json()["state"], "rebooting");

    let picky = json!({"base": "plan9@4", "runners": [shell("a.sh", "true")]});
    laptop.trial("", &picky, "").failure().says("plan9@4");
    laptop.trial("", &picky, "--any-machine").success();
}

#[test]
fn without_a_sandbox_it_shows_the_plan_and_runs_nothing() {
    let laptop = Laptop::new(Machine::offline());
    // Under chroot, an ordinary user may not make a user namespace.
    let confined =
        "mkdir /run/jail && mount --rbind / /run/jail && chroot --userspec 65534:65534 /run/jail";
    let spec = json!({"runners": [shell("a.sh", "touch /tmp/trial-ran")]});

    let tried = laptop.trial(confined, &spec, "").failure();

    tried
        .says("1. runner:a.sh")
        .says("nothing was run")
        .says("user namespace")
        .says("help: run it with sudo");
    assert!(!laptop.machine.exists("/tmp/trial-ran"));
}
