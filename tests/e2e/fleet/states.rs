//! Which VMs and reports count, and when the wait ends.

use std::process::Child;

use bootpack_bundle::Digest;
use bootpack_tests::cloud::{Effect, Fault, Gate, Role, Scope, Service, VIEWER, Vm};
use bootpack_tests::{Finished, author};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Fleet, SPEC, named};

/// Does something between the first look and the second.
fn wait_through(fleet: &Fleet, flags: &[&str], change: impl FnOnce()) -> Finished {
    let gate = Gate::default();
    let pause = Fault::new(Effect::Wait(gate.clone())).service(Service::Compute).on("aggregated");
    fleet.cloud.inject(pause.after(1));
    let waiter: Child = fleet.start_waiting(flags);
    gate.await_arrivals(1);
    change();
    gate.open();
    waiter.wait_with_output().unwrap().into()
}

#[test]
fn it_waits_for_slow_and_late_vms_and_asks_a_finished_one_only_once() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("quick", "succeeded", json!({}));
    let slow = fleet.add_reporting_vm("slow", "rebooting", json!({}));
    fleet.cloud.add_vm("stranger");
    let finished = wait_through(&fleet, &["--count", "3"], || {
        fleet.report(&slow, "succeeded", json!({}));
        fleet.add_reporting_vm("late", "succeeded", json!({}));
    });
    let finished = finished.success().says("2 VMs of 3 expected: 1 rebooting, 1 succeeded");
    assert_eq!(finished.stdout, "3 VMs: 3 succeeded\n");
    assert_eq!(fleet.cloud.requests().iter().filter(|it| it.mentions("/quick/")).count(), 1);
}

#[test]
fn a_short_interval_is_raised_to_keep_within_the_limit_on_reads() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("slow", "running", json!({}));
    let mut wait =
        fleet.author.command(&["wait", "stub.sh", "--interval", "10ms", "--timeout", "2s"]);
    let waited = Finished::of(wait.env("BOOTPACK_RETRY_SECONDS", "0")).failure();
    let reads = fleet.cloud.requests().iter().filter(|it| it.mentions("/slow/")).count();
    assert!((1..=2).contains(&reads), "{reads} reads");
    waited.says("--interval is raised to 7s").says("1 running");
}

#[test]
fn too_few_vms_or_an_unreachable_zone_is_no_success() {
    let fleet = Fleet::new();
    fleet.look("stub.sh", &[]).failure().says("No VM found").says("ghpc_deployment=hpc");
    fleet.add_reporting_vm("one", "succeeded", json!({}));
    fleet.look("stub.sh", &[]).success();
    fleet.look("stub.sh", &["--count", "2"]).failure().says("1 VM of 2 expected");
    fleet.cloud.set_unreachable_zones(&["us-east1-b"]);
    fleet.look("stub.sh", &[]).failure().says("us-east1-b");
}

#[test]
fn a_deleted_or_stopped_vm_ends_its_wait_and_is_not_forgotten() {
    let fleet = Fleet::new();
    let states = ["failed", "running", "succeeded"];
    let vms = states.map(|state| fleet.add_reporting_vm(state, state, json!({})));
    fleet.add_vm("stopped").edit(|vm| vm.status = "TERMINATED".into());
    let delete_all = || vms.iter().for_each(|vm| vm.edit(|vm| vm.deleted = true));
    let finished = wait_through(&fleet, &["--json"], delete_all).failure();
    let summary = finished.says("deleted before it finished").says("is TERMINATED").json();
    assert_eq!(named(&summary, "failed"), ["failed"]);
    assert_eq!(named(&summary, "silent"), ["running", "stopped"]);
    assert_eq!(summary["timed_out"], false);
}

#[test]
fn each_silence_has_its_likely_cause() {
    let fleet = Fleet::new();
    let other_name =
        json!({"bundle": {"deployment": "hpc", "name": "login"}, "digest": Digest::of("")});
    let earlier = (Timestamp::now() - SignedDuration::from_hours(1)).as_millisecond();
    type Case = (&'static str, Option<Value>, fn(&mut Vm));
    let cases: [Case; 13] = [
        ("earlier boot", Some(json!({"started_at_ms": earlier})), |_| ()),
        ("earlier boot", Some(json!({})), |vm| vm.stopped = Some(vm.started)),
        ("earlier boot", Some(json!({})), |vm| vm.id += 1000),
        ("another version", Some(json!({"digest": Digest::of("old")})), |_| ()),
        ("another bundle, hpc/login", Some(other_name), |_| ()),
        ("no report that this bootpack can read", Some(json!({"state": 7})), |_| ()),
        ("enable-guest-attributes=TRUE", None, |vm| vm.attributes.clear()),
        ("no startup script", None, |vm| drop(vm.attributes.remove("startup-script"))),
        ("no service account", None, |vm| vm.account = None),
        ("access scopes", None, |vm| vm.account.as_mut().unwrap().1 = Scope::Logging),
        ("Private Google Access", None, |_| ()),
        ("not reached", None, |vm| vm.account.as_mut().unwrap().1 = Scope::CloudPlatformReadOnly),
        ("is STAGING", None, |vm| vm.status = "STAGING".into()),
    ];
    for (index, (_, report, edit)) in cases.iter().enumerate() {
        let vm = fleet.add_vm(&format!("vm-{index:02}"));
        report.iter().for_each(|changes| fleet.report(&vm, "succeeded", changes.clone()));
        vm.edit(edit);
    }
    let summary = fleet.look("stub.sh", &["--json"]).failure().json();
    assert_eq!(named(&summary, "silent").len(), cases.len());
    for (node, (cause, ..)) in summary["nodes"].as_array().unwrap().iter().zip(cases) {
        assert!(node["cause"].as_str().unwrap().contains(cause), "{cause}: {node}");
    }
}

#[test]
fn since_rules_out_a_run_from_before_a_reboot() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("one", "succeeded", json!({}));
    fleet.look("stub.sh", &["--since", "1h"]).success();
    let later = (Timestamp::now() + SignedDuration::from_hours(1)).to_string();
    fleet.look("stub.sh", &["--since", &later]).failure().says("earlier boot");
}

#[test]
fn a_spec_stands_for_every_role_of_its_present_content_whoever_signed_it() {
    let fleet = Fleet::new();
    let compute: Value =
        fleet.author.publish(SPEC, &["--role", "compute", "--json"]).parse().unwrap();
    let of_compute = json!({"bundle": compute["bundle"], "digest": compute["digest"]});
    fleet.add_reporting_vm("plain", "succeeded", json!({}));
    fleet.add_reporting_vm("compute", "succeeded", of_compute).set_label("kind", "compute");

    fleet.cloud.set_project_roles(VIEWER, &[Role::ObjectViewer, Role::ComputeViewer]);
    let colleague = author!(fleet.cloud.viewer_env());
    colleague.write("spec.yaml", SPEC);
    let look = || colleague.run(&["wait", "spec.yaml", "--timeout", "0", "--json"]);
    look().success();
    colleague.write("spec.yaml", SPEC.replace("echo gpu", "echo changed"));
    assert_eq!(named(&look().failure().json(), "silent"), ["compute"]);
    colleague.write("spec.yaml", format!("prune_removed: true{SPEC}"));
    assert_eq!(named(&look().failure().json(), "silent"), ["compute", "plain"]);

    fleet.look("spec.yaml", &["--role", "compute"]).failure().says("Silent: plain");
    fleet.look("spec.yaml", &["--role", "compute", "--label", "kind=compute"]).success();
    fleet.look("stub.sh", &[]).failure().says("another bundle, hpc/default@compute");
}

#[test]
fn named_vms_need_no_label_and_must_exist() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("a", "succeeded", json!({})).edit(|vm| vm.labels.clear());
    fleet.add_reporting_vm("b", "failed", json!({}));
    fleet.look("stub.sh", &["--instance", "a"]).success().says("1 VM: 1 succeeded");
    fleet.look("stub.sh", &["--instance", "a,typo"]).failure().says("typo").says("no such VM");
}

#[test]
fn one_vm_s_error_is_its_own_and_the_caller_s_ends_the_wait() {
    let fleet = Fleet::new();
    fleet.add_reporting_vm("a", "succeeded", json!({}));
    fleet.add_reporting_vm("b", "succeeded", json!({}));
    let compute = |status| Fault::status(status).service(Service::Compute);
    fleet.cloud.inject(compute(429).times(2));
    fleet.look("stub.sh", &[]).success();
    fleet.cloud.inject(compute(409).on("/b/"));
    fleet.look("stub.sh", &[]).failure().says("1 silent, 1 succeeded").says("HTTP 409");
    fleet.cloud.inject(compute(403).on("/a/"));
    fleet.author.run(&["wait", "stub.sh"]).failure().says("cannot read guest attributes");
}

#[test]
fn a_failure_to_fetch_a_role_s_manifest_counts_until_a_later_run_replaces_it() {
    let fleet = Fleet::new();
    let compute: Value =
        fleet.author.publish(SPEC, &["--role", "compute", "--json"]).parse().unwrap();
    fleet.author.write("compute.sh", compute["stub"].as_str().unwrap());
    let vm = fleet.add_reporting_vm("a", "failed", json!({"digest": compute["digest"]}));
    fleet.look("compute.sh", &[]).failure().says("Failed before any step: a");

    let later = Timestamp::now().as_millisecond() + 60_000;
    let rerun =
        json!({"bundle": compute["bundle"], "digest": compute["digest"], "started_at_ms": later});
    fleet.report(&vm, "succeeded", rerun);
    fleet.look("compute.sh", &[]).success();

    let other = json!({"deployment": "hpc", "name": "other"});
    let next_boot = json!({"bundle": other, "digest": Digest::of(""), "boot_id": "c", "started_at_ms": later + 1});
    fleet.report(&vm, "running", next_boot);
    fleet.look("compute.sh", &[]).failure().says("1 silent");
}
