//! `bootpack-vm update` and `rollback`.

use std::process::Stdio;

use bootpack_bundle::Digest;
use bootpack_bundle::report::State;
use bootpack_tests::cloud::{Effect, Fault, Scope, Service};
use serde_json::{Value, json};

use crate::site::*;

/// Each step of a JSON result, as `NAME:REASON`.
fn steps(result: &Value) -> String {
    let word = |step: &Value| {
        let name = step["id"].as_str().unwrap().trim_start_matches("runner:");
        format!("{name}:{}", step["reason"].as_str().unwrap())
    };
    result["steps"].as_array().unwrap().iter().map(word).collect::<Vec<_>>().join(" ")
}

fn version(site: &Site, name: &str) -> String {
    site.publish(&[
        tracer("mount"),
        once(tracer("install")),
        data("helper", "from the helper\n"),
        data("/etc/app.conf", &format!("port=1\nname={name}\n")),
        site.blob("/opt/tool", &[name.as_bytes(), &noise(100_000)].concat()).0,
        with(tracer("restart"), json!({"watch": "/etc/app.conf"})),
        shell("changed", &format!("grep -q from helper && echo {name} >>/var/trace")),
        tracer(&format!("only-{name}")),
    ])
}

#[test]
fn an_update_runs_only_what_differs_and_a_rollback_needs_no_network() {
    let mut site = Site::new();
    let (a, b) = (version(&site, "a"), version(&site, "b"));
    site.machine.boot(&a).success();
    site.trace();
    site.vm("rollback").failure().says("[no-earlier-bundle]");
    site.cloud.vm().set_attribute("startup-script", &a);
    site.cloud.clear_requests();

    let result = site.update(&b, "--json").success().says("would go back to another stub").json();
    assert_eq!(site.trace(), "restart b only-b");
    let ran = "/etc/app.conf:changed /opt/tool:changed restart:changed changed:changed only-b:new";
    assert_eq!((steps(&result), &result["next_boot"]), (ran.to_owned(), &json!("other")));
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 3);
    let status = site.status();
    assert_eq!(
        (status.state, json!(status.runs[0].digest)),
        (State::Succeeded, result["to"].clone())
    );
    site.machine.sh("pgrep -a 'bootpack|^exe$'").failure();
    site.update(&b, "").success().says("already");

    site.cloud.inject(Fault::new(Effect::Reset));
    let back = site.vm("rollback").success();
    back.says("whatever these did stays: runner:restart, runner:changed, runner:only-b");
    assert_eq!(site.trace(), "restart a only-a");
    assert_eq!(site.machine.read("/etc/app.conf"), "port=1\nname=a\n");
    assert_eq!(site.machine.read_bytes("/opt/tool")[0], b'a');
    site.cloud.clear_faults();

    // As under Slurm, no start-up script runs after this reboot.
    site.machine.reboot();
    site.vm("rollback").success();
    assert_eq!(site.trace(), "mount restart b only-b");
    site.machine.sh("pgrep -a 'bootpack|^exe$'").failure();
}

#[test]
fn a_dry_run_shows_the_differences_but_no_secret_and_changes_nothing() {
    let site = Site::new();
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let secret = site.cloud.add_secret("token", "correct-horse");
    let secret = json!({"type": "data", "destination": "/etc/token", "secret": secret});
    let runners = |name: &str, last| {
        [data("/etc/x", &format!("{name}\n")), shell("s", &format!("echo {name}\n")), last]
    };
    site.boot(&runners("old", secret)).success();
    let all = "/etc/x /etc/token /run/bootpack /var/log/bootpack /var/lib/bootpack/journals";
    let snapshot = || site.machine.sh(&format!("find {all} -type f -printf '%p %s %T@\n'")).stdout;
    let (before, new) = (snapshot(), site.publish(&runners("new", data("/etc/token", "none"))));
    let plan = site.update(&new, "--dry-run").success().says("nothing was changed");
    plan.says("-old\n      +new").says("-echo old\n      +echo new").never_says("correct-horse");
    assert_eq!(site.update(&new, "--dry-run --json").success().json()["state"], "planned");
    assert_eq!(snapshot(), before);
}

#[test]
fn what_cannot_be_fetched_or_does_not_suit_changes_nothing() {
    let site = Site::new();
    site.boot(&[data("/etc/x", "old")]).success();
    let digest = site.status().runs[0].digest;
    let refused = |stub: &str, code: &str| {
        assert_eq!(site.update(stub, "--json").failure().json()["error"]["code"], code);
        let status = site.status();
        assert_eq!((status.state, status.runs[0].digest), (State::Succeeded, digest));
        assert_eq!(site.machine.read("/etc/x"), "old");
    };
    let new = || data("/etc/x", "new");
    let (large, url) = site.blob("/opt/large", &noise(17 << 20));
    let with_large = site.publish(&[new(), large]);
    let name = url.rsplit('/').next().unwrap();
    site.cloud.inject(Fault::status(404).on(name).times(2));
    refused(&with_large, "store-missing");
    site.cloud.clear_faults();

    let secret = json!({"type": "data", "destination": "/s", "secret": "projects/demo/secrets/s/versions/1"});
    refused(&site.publish(&[new(), secret]), "secret-unavailable");
    let spec = json!({"runners": [new()]});
    refused(&site.publish_spec(&spec, &["--role", "login"]), "other-bundle");
    refused(&site.publish_spec(&spec, &["--stage", "image"]), "unusable-stub");
    refused(&site.publish_spec(&with(spec, json!({"base": "rocky@8"})), &[]), "machine-unsuitable");
    refused(&format!("#!/bin/bash\nbash <<'END'\n{with_large}END\n"), "unusable-stub");

    site.update(&with_large, "").success();
    assert_eq!(site.requests_for(&url).len(), 2, "each range is fetched once");
    assert_eq!(site.machine.read_bytes("/opt/large"), noise(17 << 20));
    assert_eq!(site.machine.sh("ls -A /var/lib/bootpack/tmp").stdout, "");
}

#[test]
fn without_a_stub_it_takes_the_one_that_slurm_keeps_for_the_vm_s_role() {
    let site = Site::new();
    site.boot(&[]).success();
    let stub = site.publish(&[tracer("new")]);
    site.cloud.vm().set_attribute("startup-script", "#!/bin/bash\n/slurm/scripts/setup.py\n");
    site.cloud.vm().set_attribute("slurm_instance_role", "compute");
    let keep =
        |path: &str, text: &str| site.machine.write(&format!("/slurm/custom_scripts/{path}"), text);
    keep("login.d/login/ghpc_startup.sh", &stub);
    site.vm("update").failure().says("[stub-needed]");
    keep("nodeset.d/cpu/ghpc_nodeset_startup.sh", &format!("{stub}echo more\n"));
    site.vm("update").failure().says("a stub with changes");
    keep("nodeset.d/cpu/ghpc_nodeset_startup.sh", &stub);
    site.vm("update").success().never_says("warning");
    site.update(&stub, "").success().never_says("warning");
    assert_eq!(site.trace(), "new");
    keep("nodeset.d/gpu/ghpc_nodeset_startup.sh", &stub);
    site.vm("update").failure().says("[stub-needed]");
}

#[test]
fn slurm_s_bucket_counts_and_not_the_vm_s_stale_copy() {
    let site = Site::new();
    let stale = site.publish(&[]);
    site.machine.boot(&stale).success();
    site.machine.write("/slurm/custom_scripts/login.d/a/b/ghpc_startup.sh", stale);
    site.cloud.vm().set_attribute("startup-script", "#!/bin/bash\n/slurm/scripts/setup.py\n");
    site.cloud.vm().set_attribute("slurm_instance_role", "login");
    site.cloud.vm().set_attribute("slurm_bucket_path", "gs://slurm/hpc-files");
    site.cloud.create_bucket("slurm");
    let object = "slurm-login-a-b-script-ghpc_startup_sh";
    site.vm("update").failure().says(object);

    site.cloud.put(&format!("gs://slurm/hpc-files/{object}"), site.publish(&[tracer("new")]));
    site.vm("update").success().never_says("warning");
    assert_eq!(site.trace(), "new");

    // A VM that cannot read the bucket has it mounted.
    site.cloud.vm().set_attribute("slurm_bucket_path", "gs://out-of-reach/hpc-files");
    site.cloud.vm().set_attribute("slurm_bucket_mount", "True");
    site.vm("update").failure().says("/slurm/bucket/");
    site.machine.write(&format!("/slurm/bucket/{object}"), site.publish(&[tracer("newer")]));
    site.vm("update").success().never_says("warning");
    assert!(site.trace().ends_with("newer"));
}

#[test]
fn without_a_stub_it_takes_the_one_in_the_metadata_and_not_a_wrapper() {
    let site = Site::new();
    site.boot(&[]).success();
    let stub = site.publish(&[tracer("new")]);
    site.vm("update").failure().says("no start-up script").says("--stub");
    for wrapper in
        ["#!/bin/bash\n/slurm/scripts/setup.py\n".to_owned(), format!("{stub}echo more\n")]
    {
        site.cloud.vm().set_attribute("startup-script", &wrapper);
        site.vm("update").failure().says("[stub-needed]");
    }
    site.cloud.vm().set_attribute("startup-script", stub.trim_end());
    site.vm("update").success().never_says("warning");
    assert_eq!(site.trace(), "new");
    site.update(&format!("\u{feff}{}", stub.replace('\n', "\r\n")), "")
        .success()
        .never_says("warning");
}

#[test]
fn what_a_failed_boot_or_update_left_undone_runs_and_nothing_else_does() {
    let mut site = Site::new();
    let flaky =
        |name: &str| shell("flaky", &format!("echo {name} >>/var/trace; [ ! -e /srv/fail ]"));
    let [a, b] =
        ["a", "b"].map(|name| site.publish(&[tracer("first"), flaky(name), tracer("last")]));
    site.machine.boot(&a).success();
    site.machine.reboot();
    site.machine.write("/srv/fail", "");
    site.machine.boot(&a).failure();
    site.trace();
    site.update(&a, "").failure();
    site.machine.sh("rm /srv/fail").success();
    site.update(&a, "").success();
    assert_eq!(site.trace(), "a a last");

    site.machine.write("/srv/fail", "");
    assert_eq!(site.update(&b, "--json").failure().json()["error"]["step"], "runner:flaky");
    site.vm("status").failure();
    site.machine.sh("rm /srv/fail").success();
    site.vm("rollback").success();
    assert_eq!(site.trace(), "b a");

    // This boot never gets its bundle, so none of the steps that every boot needs has run.
    site.machine.reboot();
    site.machine.sh("rm -r /var/lib/bootpack/cache").success();
    site.cloud.inject(Fault::status(404).on("manifest.json"));
    site.machine.boot(&a).failure();
    site.cloud.clear_faults();
    site.update(&a, "").success();
    assert_eq!((site.trace().as_str(), site.status().state), ("first a last", State::Succeeded));
}

#[test]
fn it_reboots_only_when_told_to_and_later_steps_wait() {
    let mut site = Site::new();
    site.machine
        .write("/usr/local/sbin/systemctl", "#!/bin/sh\n[ \"$1\" = reboot ] && touch /run/asked");
    site.machine.sh("chmod +x /usr/local/sbin/systemctl").success();
    site.boot(&[tracer("same")]).success();
    site.trace();
    let kernel = || with(tracer("kernel"), json!({"reboot": true}));
    let alone = site.publish(&[kernel(), tracer("same")]);
    site.update(&alone, "--dry-run").success().says("A reboot would be owed");
    site.update(&alone, "").success().says("A reboot is owed, for runner:kernel");
    assert_eq!(site.update(&alone, "--json").success().json()["reboot_owed"], "runner:kernel");

    let inner = site.publish_spec(&json!({"bundle_name": "inner", "runners": [kernel()]}), &[]);
    let nesting = site.publish(&[shell("nested", &inner), kernel(), tracer("same")]);
    site.update(&nesting, "").failure().says("[reboot-owed]");

    let with_driver = site.publish(&[kernel(), tracer("same"), tracer("driver")]);
    site.update(&with_driver, "").failure().says("[reboot-owed]");
    assert_eq!(
        (site.trace().as_str(), site.machine.exists("/run/asked")),
        ("kernel kernel", false)
    );

    let mut command = site.machine.command("bootpack-vm");
    command.args(["update", "--stub", "/run/stub", "--reboot", "--json"]);
    let update = command.stdout(Stdio::piped()).spawn().unwrap();
    site.await_file("/run/asked");
    site.machine.sh("kill -TERM -1").success();
    assert_eq!(finish(update).json()["state"], "rebooting");
    site.machine.reboot();
    assert_eq!(site.update(&with_driver, "--json").success().json()["reboot_owed"], Value::Null);
    assert_eq!(site.trace(), "same driver");
}

#[test]
fn the_executable_that_the_new_stub_pins_does_the_work_under_a_new_key() {
    let site = Site::new();
    let spec = |name: &str| json!({"runners": [once(tracer("install")), shell(name, "sha256sum </proc/$PPID/exe")]});
    site.machine.boot(&site.publish_spec(&spec("a"), &[])).success();
    let old = site.machine.read_bytes("/usr/bin/bootpack-vm");
    let new = [&old[..], b"another build"].concat();
    site.author.write("vm", &new);
    site.author.run(&["key", "new", "next.pem"]).success();
    let stub = site.publish_spec(&spec("b"), &["--vm-binary", "vm", "--key", "next.pem"]);
    let (old, new) = (Digest::of(old).to_string(), Digest::of(new).to_string());

    site.cloud.inject(Fault::status(404).on(&new));
    site.update(&stub, "").failure().says("[store-missing]");
    site.cloud.clear_faults();
    site.update(&stub, "").success().says(&new);
    site.machine.sh("sha256sum /usr/bin/bootpack-vm").says(&new);
    site.vm("rollback").success().says(&old);

    // For a node whose own bootpack-vm has no `update`.
    site.machine.sh("rm /usr/bin/bootpack-vm /usr/local/sbin/bootpack-vm").success();
    let result = site.machine.sh("cd /run && bash stub update --json").success().says(&new).json();
    assert_eq!((steps(&result), site.trace()), ("b:new".to_owned(), "install".to_owned()));
}

#[test]
fn a_file_goes_back_to_its_folder_s_content_when_the_runner_that_overrode_it_is_gone() {
    let site = Site::new();
    site.author.write("tree/conf", "from the folder");
    let tree = || json!({"type": "data", "destination": "/srv/app", "source": "tree"});
    site.boot(&[tree()]).success();
    site.update(&site.publish(&[tree(), data("/srv/app/conf", "override")]), "").success();
    assert_eq!(steps(&site.vm("rollback --json").success().json()), "/srv/app:differs");
    assert_eq!(site.machine.read("/srv/app/conf"), "from the folder");
}

#[test]
fn a_step_cannot_update_the_bundle_that_runs_it() {
    let site = Site::new();
    site.machine.write("/run/other", site.publish(&[]));
    site.boot(&[shell("s", "bootpack-vm update --stub /run/other")])
        .failure()
        .says("[inside-a-run]");
}

#[test]
fn a_task_that_a_later_runner_overruled_takes_effect_once_that_runner_is_gone() {
    let site = Site::new();
    let content = "- hosts: all\n  tasks: [{file: {path: /srv/x, state: absent}}]";
    let playbook = json!({"type": "ansible-local", "destination": "a.yml", "content": content});
    let publish = |runners: &[Value]| {
        site.publish_spec(&json!({"compile_playbooks": true, "runners": runners}), &[])
    };
    site.machine.boot(&publish(&[playbook.clone(), shell("make", "mkdir /srv/x")])).success();
    site.vm("drift").success();
    site.update(&publish(&[playbook]), "").success();
    assert!(!site.machine.exists("/srv/x"));
}

#[test]
fn a_script_gets_the_new_version_of_a_file_that_a_later_step_replaces() {
    let site = Site::new();
    site.author.write("tree/conf", "tree");
    let version = |text| {
        let tree = json!({"type": "data", "destination": "/srv/app", "source": "tree"});
        let reader = shell("read.sh", "cp /srv/app/conf /srv/seen");
        site.publish(&[data("/srv/app/conf", text), reader, tree])
    };
    site.machine.boot(&version("1")).success();
    site.update(&version("2"), "").success();
    assert_eq!(site.machine.read("/srv/seen"), "2");
    assert_eq!(site.machine.read("/srv/app/conf"), "tree");
}
