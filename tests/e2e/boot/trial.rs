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
    let laptop = Laptop::new(Machine::offline_for_trials());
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
    let laptop = Laptop::new(Machine::offline_for_trials());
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
fn a_failure_ends_the_trial_and_is_shown() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let failing = json!({"runners": [shell("bad.sh", "exit 3"), shell("next.sh", "true")]});
    laptop.trial("", &failing, "").failure().says("FAILED").says("1 step not reached");

    let picky = json!({"base": "plan9@4", "runners": [shell("a.sh", "true")]});
    laptop.trial("", &picky, "").failure().says("plan9@4");
    laptop.trial("", &picky, "--any-machine").success();
}

#[test]
fn a_trial_goes_on_past_a_reboot_which_ends_processes_and_empties_run() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let boot_id = "/proc/sys/kernel/random/boot_id";
    let mut first = shell("kernel.sh", &format!("cat {boot_id} >/id; touch /run/a; sleep 600 &"));
    first["reboot"] = true.into();
    let spec = |last: &str| json!({"runners": [first, shell("next.sh", last)]});
    let is_new_boot =
        format!("[[ $(</id) != $(<{boot_id}) && ! -e /run/a ]] && ! pgrep -x sleep && touch /ran");

    for user in ["", AS_NOBODY] {
        let tried = laptop.trial(user, &spec(&is_new_boot), "").success();
        tried.says("succeeded after 1 reboot").says("added    /ran");
    }
    laptop.trial("", &spec("false"), "").failure().says("failed after 1 reboot");
    let earlier = laptop.author.write("earlier.json", "{}");
    let updated = laptop.trial("", &spec("false"), &format!("--from {earlier:?}"));
    updated.failure().says("The update failed after 1 reboot");
}

#[test]
fn files_that_go_with_their_folder_are_listed() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let prepare = "mkdir -p /etc/t/{a/below,b,c}; touch /etc/t/{a/below/old,b/old,c/old}";
    laptop.machine.sh(prepare).success();
    let script = "cd /etc/t; rm -r a b c; mkdir a; touch c";
    let spec = json!({"runners": [shell("a.sh", script)]});
    let changes = |user, flags: &str| {
        let result = laptop.trial(user, &spec, &format!("--json {flags}")).success().json();
        let line = |file: &Value| format!("{} {}", file["change"], file["path"]).replace('"', "");
        Vec::from_iter(result["changes"].as_array().unwrap().iter().map(line))
    };
    let expected = [
        "removed /etc/t/a/below/",
        "removed /etc/t/a/below/old",
        "removed /etc/t/b/",
        "removed /etc/t/b/old",
        "changed /etc/t/c",
        "removed /etc/t/c/old",
    ];
    for user in ["", AS_NOBODY] {
        assert_eq!(changes(user, ""), expected, "as {user:?}");
    }
    // The update removes nothing: the earlier boot has.
    let earlier = laptop.author.write("earlier.json", spec.to_string());
    assert_eq!(changes("", &format!("--from {earlier:?}")), [""; 0]);
}

#[test]
fn without_a_sandbox_it_shows_the_plan_and_runs_nothing() {
    let laptop = Laptop::new(Machine::offline_for_trials());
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

#[test]
fn a_private_service_answers_with_the_given_metadata_and_secrets() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let ask =
        "curl -sf -H 'Metadata-Flavor: Google' http://metadata.google.internal/computeMetadata/v1";
    let script = format!(
        "echo \"got $({ask}/instance/attributes/role) $({ask}/instance/machine-type) ${{#TOKEN}}\""
    );
    let runner = json!({"type": "shell", "destination": "a.sh", "content": script, "secrets": {"TOKEN": "projects/p/secrets/api"}});
    let spec = json!({ "runners": [runner] });
    let flags = "--metadata role=a=b --metadata instance/machine-type=a4 --secret api=12345678";
    for user in ["", AS_NOBODY] {
        laptop.trial(user, &spec, flags).success().says("got a=b a4 8");
    }
    laptop.trial("", &spec, "").failure().says("not given that secret");
}

#[test]
fn the_sandbox_is_blamed_only_for_what_it_lacks() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let cause = |user, spec: Value| {
        laptop.trial(user, &spec, "--json").failure().json()["sandbox_cause"].take()
    };
    let of_script = |user, script| cause(user, json!({"runners": [shell("a.sh", script)]}));
    assert_eq!(of_script("", "cat /no/such/file"), Value::Null);
    for (found, expected) in [
        (of_script("", "curl -sS http://downloads.test"), "no network"),
        (of_script("", "systemctl start cron"), "--boot"),
        (of_script("", "mount -t tmpfs x /mnt"), "may not mount"),
        (
            of_script("", "sysctl vm.swappiness=1 && echo 1 >/proc/sys/vm/swappiness"),
            "kernel's settings",
        ),
        (of_script(AS_NOBODY, "chown daemon /tmp"), "no user but root"),
        (cause("", json!({"base": "plan9@4"})), "--any-machine"),
    ] {
        assert!(found.as_str().is_some_and(|it| it.contains(expected)), "{found} lacks {expected}");
    }
}

#[test]
fn steps_can_be_picked_and_a_shell_looks_around_afterwards() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let touch =
        |name: &str| shell(&format!("/opt/{name}.sh"), &format!("touch /{name}; test {name} != b"));
    let spec = json!({"set_ofi_cloud_rdma_tunables": true, "runners": [touch("a"), touch("b"), touch("c")]});
    let ran = |flags| {
        let steps = laptop.trial("", &spec, flags).success().json()["runs"][0]["steps"].take();
        Vec::from_iter(steps.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()))
            .join(" ")
    };
    assert_eq!(ran("--json --only a.sh --only /opt/c.sh"), "runner:/opt/a.sh runner:/opt/c.sh");
    assert_eq!(ran("--json --skip b.sh --skip ofi"), "runner:/opt/a.sh runner:/opt/c.sh");
    laptop.trial("", &spec, "--only d.sh").failure().says("no step d.sh");

    let looked = laptop.trial("echo 'echo saw /[abc]' |", &spec, "--shell");
    looked.failure().says("saw /a /b\n").says("The boot failed.\n");
}

#[test]
fn an_earlier_spec_boots_first_and_only_the_update_is_shown() {
    let laptop = Laptop::new(Machine::offline_for_trials());
    let version = |text: &str| {
        let file = json!({"type": "data", "destination": "/etc/app.conf", "content": text});
        json!({"runners": [shell("install.sh", "mkdir /opt/app"), file]})
    };
    let earlier = laptop.author.write("earlier.json", version("old").to_string());
    let result = laptop.trial("", &version("new"), &format!("--from {earlier:?} --json")).success();
    let changes = result.says("runner:/etc/app.conf (changed)").json()["changes"].take();
    assert_eq!(changes, json!([{"path": "/etc/app.conf", "change": "changed"}]));

    laptop.author.write("earlier.json", json!({"runners": [shell("a.sh", "false")]}).to_string());
    let failed = laptop.trial("", &version("new"), &format!("--from {earlier:?}")).failure();
    failed.says("The boot of the earlier spec failed.");
}
