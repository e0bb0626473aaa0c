//! `run`, `retries`, `timeout` and `on_failure`, and runs that meet one another.

use std::io::{BufRead, BufReader};

use bootpack_bundle::report::{Outcome, State};
use serde_json::json;

use crate::site::*;

#[test]
fn once_is_per_instance_bundle_and_fingerprint() {
    let mut site = Site::new();
    let stub = site.publish(&[once(tracer("a")), tracer("b")]);
    site.machine.boot(&stub).success();
    site.machine.reboot();
    site.machine.boot(&stub).success().says("runner:a: skipped, done before");
    assert_eq!(site.trace(), "a b b");

    site.boot(&[tracer("b"), with(once(tracer("a")), json!({"retries": 2}))]).success();
    assert_eq!(site.trace(), "b", "position and retries are not part of the fingerprint");
    site.boot(&[with(once(tracer("a")), json!({"args": "new"}))]).success();
    assert_eq!(site.trace(), "a");
    let other =
        site.publish_spec(&json!({"bundle_name": "other", "runners": [once(tracer("a"))]}), &[]);
    site.machine.boot(&other).success();
    assert_eq!(site.trace(), "a");

    site.cloud.vm().edit(|vm| vm.id += 1);
    site.machine.reboot();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "a b", "a cloned disk starts afresh");
}

#[test]
fn a_failed_once_step_runs_again() {
    let site = Site::new();
    let stub = site.publish(&[once(shell("a", "echo a >>/var/trace; test -e /run/fixed"))]);
    site.machine.boot(&stub).failure();
    site.machine.write("/run/fixed", "");
    site.machine.boot(&stub).success();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "a a");
}

#[test]
fn bare_names_of_skipped_steps_are_there_for_later_scripts() {
    let site = Site::new();
    let (large, url) = site.blob("installer.run", &noise(17 << 20));
    let stub = site.publish(&[
        once(large),
        once(data("settings", "from-data")),
        once(shell("library.sh", "greet() { echo from-script; }")),
        shell("use", ". ./lib*.sh; { cat set*; echo; greet; } >>/var/trace"),
    ]);
    site.machine.boot(&stub).success();
    site.cloud.clear_requests();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "from-data from-script from-data from-script");
    assert!(site.requests_for(&url).is_empty(), "no script names the large file");
    site.boot(&[
        once(site.blob("installer.run", &noise(17 << 20)).0),
        shell("use", "test -s installer.run"),
    ])
    .success();
    assert_eq!(site.outcomes(), [Outcome::Skipped, Outcome::Succeeded]);
}

#[test]
fn retries_are_counted() {
    let site = Site::new();
    let flaky = shell("flaky", "echo try >>/var/trace; [ $(wc -l </var/trace) = 2 ]");
    site.boot(&[with(flaky, json!({"retries": 5}))]).success().says("retry 1 of 5");
    assert_eq!(site.trace(), "try try");
    let hopeless = with(shell("hopeless", "echo try >>/var/trace; exit 9"), json!({"retries": 1}));
    site.boot(&[hopeless]).failure().says("runner:hopeless failed: the script exited with code 9");
    assert_eq!(site.trace(), "try try");
}

#[test]
fn a_run_that_goes_on_after_a_failure_is_still_a_failure() {
    let site = Site::new();
    let optional = with(shell("optional", "echo sorry; exit 4"), json!({"on_failure": "continue"}));
    let boot = site.boot(&[optional, tracer("after")]).failure();
    assert!(
        boot.stderr
            .ends_with("runner:optional failed: the script exited with code 4 [script-failed]\n"),
        "{boot}"
    );
    assert_eq!(site.trace(), "after");
    let report = &site.status().runs[0];
    assert_eq!((report.state, report.step.as_deref()), (State::Failed, Some("runner:optional")));
    assert_eq!(report.log_tail, ["sorry"]);
    assert!(site.machine.read("/run/startup_script_msg").starts_with("ERROR"));
}

#[test]
fn a_timeout_ends_everything_that_the_step_started() {
    let site = Site::new();
    let stubborn = "trap '' TERM; sleep 701 & set -m; sleep 702 & sleep 703";
    let runners = [
        shell("daemon", "sleep 700 &"),
        with(shell("hang", stubborn), json!({"timeout": "1s"})),
        tracer("after"),
    ];
    site.boot(&runners).failure().says("runner:hang failed: timed out after 1.0 s");
    assert!(!site.is_running("sleep 70[123]"));
    assert!(site.is_running("sleep 700"), "an earlier step's daemon is not the step's");
    assert_eq!(site.trace(), "");
}

#[test]
fn sigterm_is_passed_on_and_recorded() {
    let site = Site::new();
    // If any child got the signal before the script did, the script could go on to its last line.
    let script = "for i in {1..100}; do sleep 704 & done
        trap 'echo term >>/var/trace; exit 0' TERM; echo $PPID >/run/pid; touch /run/ready
        wait -n; echo went-on >>/var/trace";
    let runner =
        with(once(shell("polite", script)), json!({"retries": 3, "on_failure": "continue"}));
    let boot = site.start(&site.publish(&[runner, tracer("after")]));
    site.await_file("/run/ready");
    site.machine.sh("kill $(cat /run/pid)").success();
    finish(boot).failure().says("runner:polite was interrupted: stopped by SIGTERM");
    assert_eq!((site.trace().as_str(), site.outcomes()), ("term", vec![Outcome::Interrupted]));
    assert!(!site.is_running("sleep 704"));
}

#[test]
fn a_second_executor_waits_but_another_bundle_does_not() {
    let site = Site::new();
    let stub = site.publish(&[tracer("begin"), once(gate("slow")), tracer("end")]);
    let first = site.start(&stub);
    site.await_file("/run/executor");
    let mut second = site.start(&stub);
    let said = BufReader::new(second.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(said, "bootpack: waiting for another run of default/default to end");
    let other =
        site.publish_spec(&json!({"bundle_name": "other", "runners": [tracer("other")]}), &[]);
    site.machine.boot(&other).success();
    assert!(site.machine.read("/run/startup_script_msg").starts_with("WARNING"));
    site.machine.write("/run/go", "");
    finish(first).success();
    finish(second).success();
    assert_eq!(site.trace(), "begin other slow end begin end");
    assert_eq!(
        (site.status().runs.len(), site.machine.read("/run/startup_script_msg")),
        (2, String::new())
    );
}

#[test]
fn a_nested_run_of_the_same_key_never_waits_for_its_ancestor() {
    let site = Site::new();
    let inner = site.publish(&[once(tracer("inner"))]);
    let variables: String = site.cloud.vm_env().iter().map(|(k, v)| format!(" {k}={v}")).collect();
    let scrubbed = shell("scrubbed", &format!("env -i{variables} bash plain; exit $?"));
    let stub = site.publish(&[shell("plain", &inner), scrubbed]);
    site.machine.boot(&stub).success();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "inner inner", "once under each parent step");
    let parents: Vec<_> =
        site.status().runs.into_iter().map(|run| run.parent.unwrap_or_default()).collect();
    assert_eq!(parents, ["", "runner:plain", "runner:scrubbed"]);
}

#[test]
fn a_stub_that_runs_itself_is_stopped() {
    let site = Site::new();
    let stub = site.publish(&[shell("again", "echo x >>/var/trace; bash /srv/stub")]);
    site.machine.write("/srv/stub", &stub);
    site.machine.boot(&stub).failure().says("nested more than 16 deep");
    assert_eq!(site.trace().split(' ').count(), 16);
}

#[test]
fn users_who_are_logged_in_hear_of_each_change_and_one_success_hides_no_failure() {
    let site = Site::new();
    site.machine
        .write("/usr/local/bin/wall", "#!/bin/sh\necho \"$1\" | head -1 | cut -c-5 >>/var/trace");
    site.machine.sh("chmod +x /usr/local/bin/wall").success();
    site.boot(&[]).success();
    assert_eq!(site.trace(), "", "nobody is logged in");
    site.machine.write("/run/systemd/sessions/1", "");
    site.boot(&[]).success();
    site.boot(&[shell("bad", "false")]).failure();
    assert_eq!(site.trace(), "WARNI This WARNI ERROR");
    site.machine.boot(&site.publish_spec(&json!({"bundle_name": "other"}), &[])).success();
    let login = |user| {
        site.machine
            .sh(&format!("setpriv --reuid {user} sh -ic '. /etc/profile.d/bootpack-notice.sh'"))
    };
    login(4000).says("runner:bad failed");
    login(0).never_says("failed");
}
