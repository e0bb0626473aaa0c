//! What a lock does to the deployment's instances.

use bootpack_tests::cloud::{Fault, Instance, Service};
use serde_json::json;

use crate::{FOLDER, Site, finish};

fn protected<const N: usize>(vms: [&Instance; N]) -> [bool; N] {
    vms.map(|vm| vm.edit(|vm| vm.deletion_protection))
}

#[test]
fn only_the_deployment_s_lasting_instances_are_protected_and_only_those_released() {
    let site = Site::new();
    site.cloud.set_page_size(2);
    site.author.write("stub.sh", site.publish("hello", json!({})));
    let vms = ["controller", "login", "compute-0", "mig-x1", "precious", "stranger"]
        .map(|name| site.add_vm(name));
    let [_, login, compute, managed, precious, stranger] = &vms;
    login.edit(|vm| vm.zone = "europe-west4-a".into());
    compute.set_label("slurm_instance_role", "compute");
    managed.set_attribute("created-by", "projects/1/zones/z/instanceGroupManagers/mig");
    precious.edit(|vm| vm.deletion_protection = true);
    stranger.set_label("ghpc_deployment", "hpc-2");

    let locked = site.author.run(&["lock", "stub.sh"]).success();
    locked.says("controller, login").says("compute-0").says("mig-x1").never_says("stranger");
    assert_eq!(protected(vms.each_ref()), [true, true, false, false, true, false]);
    let again = site.run("lock", &["--json"]).success().json();
    assert_eq!(again["skipped"]["compute-0"], "Slurm compute node");
    assert_eq!(again["already_protected"], json!(["precious"]));

    // A new instance of the same name, with a protection of its own.
    login.edit(|vm| vm.id += 1000);
    let unlocked = site.author.run(&["unlock", FOLDER, "--json"]).success().json();
    assert_eq!(
        (&unlocked["unprotected"], &unlocked["not_found"]),
        (&json!(["controller"]), &json!(["login"]))
    );
    assert_eq!(protected(vms.each_ref()), [false, true, false, false, true, false]);
}

#[test]
fn an_instance_stays_protected_until_the_last_name_is_unlocked() {
    // In one store, and in two buckets such as the Terraform module makes.
    let apart = ["hpc-startup-scripts-1", "hpc-startup-scripts-2"];
    for (buckets, order) in [(["site"; 2], [0, 1]), (["site"; 2], [1, 0]), (apart, [0, 1])] {
        let site = Site::new();
        apart.iter().for_each(|bucket| site.cloud.create_bucket(bucket));
        let vm = site.add_vm("controller");
        for (name, bucket) in buckets.iter().enumerate() {
            let path = format!("gs://{bucket}");
            site.publish(
                "hello",
                json!({"bundle_name": format!("n{name}"), "gcs_bucket_path": path}),
            );
            site.run("lock", &[]).success();
        }
        let unlock =
            |n: usize| site.author.run(&["unlock", &format!("gs://{}/hpc/n{n}", buckets[n])]);
        unlock(order[0]).success().says("Still protected for another name's lock: controller");
        assert_eq!(protected([&vm]), [true]);
        unlock(order[1]).success();
        assert_eq!(protected([&vm]), [false]);
    }
}

#[test]
fn two_names_unlocked_at_once_leave_no_protection_behind() {
    let site = Site::new();
    let vm = site.add_vm("controller");
    for name in ["a", "b"] {
        site.publish("hello", json!({"bundle_name": name}));
        site.run("lock", &[]).success();
    }
    let gate = site.gate("DELETE", "lock.json");
    let unlocks = ["a", "b"].map(|name| site.spawn(&["unlock", &format!("gs://site/hpc/{name}")]));
    gate.await_arrivals(2);
    gate.open();
    unlocks.into_iter().for_each(|unlock| drop(finish(unlock).success()));
    assert_eq!(protected([&vm]), [false]);
}

/// Cuts `command` off after each number of requests in turn, until it needs no more.
fn interrupt_everywhere(site: &Site, command: &str, before: impl Fn(), after: impl Fn()) {
    for service in [Service::Storage, Service::Compute] {
        for allowed in 0.. {
            before();
            site.cloud.inject(Fault::status(400).service(service).after(allowed));
            let finished = site.run(command, &[]).code == Some(0);
            site.cloud.clear_faults();
            after();
            if finished {
                assert!(allowed > 1);
                break;
            }
        }
    }
}

#[test]
fn an_interrupted_lock_is_finished_by_lock_and_undone_by_unlock() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let vm = site.add_vm("controller");
    let finishes = std::cell::Cell::new(true);
    let after = || {
        if finishes.replace(!finishes.get()) {
            site.run("lock", &[]).success();
            assert_eq!((site.held(), protected([&vm])), (site.cloud.list(FOLDER), [true]));
        }
        site.run("unlock", &[]).success();
        assert_eq!((site.held(), protected([&vm])), (vec![], [false]));
    };
    interrupt_everywhere(&site, "lock", || (), after);
}

#[test]
fn an_interrupted_unlock_is_finished_by_unlock() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let (vm, objects) = (site.add_vm("controller"), site.cloud.list(FOLDER));
    let after = || {
        site.run("unlock", &[]).success();
        assert_eq!((site.held(), protected([&vm])), (vec![], [false]));
        assert_eq!(site.cloud.list(FOLDER), objects);
    };
    interrupt_everywhere(&site, "unlock", || drop(site.run("lock", &[]).success()), after);
}

#[test]
fn a_failed_operation_or_a_silent_zone_is_no_success() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let [fine, broken] = ["fine", "broken"].map(|name| site.add_vm(name));
    broken.edit(|vm| (vm.status, vm.zone) = ("REPAIRING".into(), "us-east1-b".into()));
    site.run("lock", &[]).failure().says("broken: ").says("run `bootpack lock` again");
    assert_eq!(protected([&fine, &broken]), [true, false]);
    broken.edit(|vm| vm.status = "RUNNING".into());
    site.run("lock", &[]).success();

    site.cloud.set_unreachable_zones(&["us-east1-b"]);
    site.run("lock", &[]).failure().says("us-east1-b");
    site.run("unlock", &[]).failure().says("us-east1-b");
    site.cloud.set_unreachable_zones(&[]);
    site.run("lock", &["--reason", "after all"]).success().says("is now locked");
    assert_eq!(protected([&fine, &broken]), [true, true]);
    site.run("unlock", &[]).success();
    assert_eq!(protected([&fine, &broken]), [false, false]);
}
