//! The stub's own fetch of `bootpack-vm`, on bad networks.

use bootpack_tests::cloud::{Effect, Fault, Service, VM_ACCOUNT};
use bootpack_tests::{Finished, tools};
use serde_json::{Value, json};

use crate::{Site, pinned, shell};

fn hello() -> Value {
    json!({"runners": [shell("hello.sh", "touch /ran")]})
}

/// Boots with `faults` aimed at the executable, and patience enough to outlast them or not.
fn boot_through(faults: &[Fault], patient: bool) -> (Site, Finished) {
    let mut site = Site::new();
    let stub = site.publish(&hello());
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", if patient { "600" } else { "0" });
    site.machine.set_env("BOOTPACK_STALL_SECONDS", "2");
    site.cloud.clear_requests();
    faults.iter().for_each(|fault| site.cloud.inject(fault.clone().on(pinned(&stub, "sha256"))));
    let boot = site.machine.boot(&stub);
    assert_eq!(site.machine.exists("/ran"), boot.code == Some(0), "{boot}");
    site.machine.sh("! compgen -G '/var/lib/bootpack/bin/.part*'").success();
    (site, boot)
}

#[test]
fn passing_faults_are_outlasted() {
    let effects = [
        (Effect::Status(408), "HTTP 408"),
        (Effect::Status(429), "HTTP 429"),
        (Effect::Status(503), "HTTP 503"),
        (Effect::Status(401), "HTTP 401"),
        (Effect::Status(403), "roles/storage.objectViewer"),
        (Effect::Reset, "Private Google Access"),
        (Effect::FlipBit(1000), "signed SHA-256"),
        (Effect::Endless, "signed SHA-256"),
        (Effect::Throttle(100), "too slow"),
    ];
    std::thread::scope(|scope| {
        for (effect, cause) in effects {
            scope.spawn(move || {
                boot_through(&[Fault::new(effect).times(1)], true)
                    .1
                    .success()
                    .says("retrying")
                    .says(cause)
            });
        }
    });
}

#[test]
fn a_cut_download_resumes_by_range() {
    let (site, boot) = boot_through(&[Fault::new(Effect::CutAfter(100_000)).times(2)], true);
    boot.success();
    let requests = site.cloud.requests_to(Service::Storage);
    let ranges: Vec<_> = requests.iter().take(3).map(|request| request.range.as_deref()).collect();
    assert_eq!(ranges, [None, Some("bytes=100000-"), Some("bytes=200000-")]);

    let ignored =
        [Effect::CutAfter(100_000), Effect::IgnoreRange].map(|effect| Fault::new(effect).times(1));
    boot_through(&ignored, true).1.success();
}

#[test]
fn a_final_error_names_the_object_the_account_and_the_cure() {
    let account = VM_ACCOUNT.trim_start_matches("serviceAccount:");
    for (effect, patient, cure) in [
        (Effect::Status(403), false, "devstorage.read_only"),
        (Effect::Status(503), false, "HTTP 503"),
        (Effect::Reset, false, "Private Google Access"),
        (Effect::Status(404), true, "publish the bundle again"),
        (Effect::Status(400), true, "HTTP 400"),
        (Effect::Endless, true, "signed SHA-256"),
    ] {
        let (site, boot) = boot_through(&[Fault::new(effect)], patient);
        boot.failure().says(&format!("{}/blobs/", Site::FOLDER)).says(account).says(cure);
        assert!(site.machine.read("/run/startup_script_msg").contains(cure));
    }
}

#[test]
fn a_busy_metadata_server_is_asked_again_and_never_through_a_proxy() {
    let mut site = Site::new();
    let stub = site.publish(&hello());
    site.cloud.inject(Fault::status(503).service(Service::Metadata).times(2));
    site.machine.write("/etc/hosts", "127.0.0.1 storage.test\n");
    let storage = format!("http://storage.test:{}", site.cloud.address().port());
    for (name, value) in [
        ("STORAGE_EMULATOR_HOST", &*storage),
        ("http_proxy", "http://127.0.0.1:9"),
        ("no_proxy", "storage.test"),
        ("BOOTPACK_RETRY_SECONDS", "600"),
    ] {
        site.machine.set_env(name, value);
    }
    site.machine.boot(&stub).success().says("metadata server gave no token (HTTP 503)");
}

#[test]
fn a_damaged_copy_is_fetched_again_and_a_failure_shows_in_status() {
    let site = Site::new();
    let stub = site.publish(&hello());
    site.machine.boot(&stub).success();
    site.machine.sh("echo junk >>/usr/local/sbin/bootpack-vm").success();

    site.cloud.inject(Fault::status(404).times(1));
    site.machine.boot(&stub).failure();
    site.machine.sh("bootpack-vm status").failure();

    site.machine.boot(&stub).success();
    site.machine.sh("bootpack-vm status").success();
}

#[test]
fn without_a_working_openssl_the_executable_is_checked_all_the_same() {
    for spoil in ["rm /usr/bin/openssl", "cp /bin/false /usr/bin/openssl"] {
        let site = Site::new();
        let stub = site.publish(&hello());
        site.machine.sh(&format!("{spoil} && ! openssl version")).success();

        site.cloud.inject(Fault::new(Effect::FlipBit(1000)).times(1));
        site.machine.boot(&stub).failure().says("signed SHA-256");
        site.machine.boot(&stub).success();

        site.cloud.clear_requests();
        site.machine.boot(&stub).success();
        assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);
    }
}

#[test]
fn the_bucket_is_not_asked_until_there_is_a_token() {
    let site = Site::new();
    let stub = site.publish(&hello());
    site.cloud.clear_requests();
    site.cloud.inject(Fault::status(503).service(Service::Metadata));
    site.machine.boot(&stub).failure().says("gave no token (HTTP 503)");
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);
}

#[test]
fn a_vm_without_a_service_account_boots_only_from_a_public_bucket() {
    let mut site = Site::new();
    let stub = site.publish(&hello());
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", "600");
    site.cloud.vm().edit(|vm| vm.account = None);
    site.machine.boot(&stub).failure().says("/blobs/").says("give the VM a service account");

    let public = json!({"role": "roles/storage.objectViewer", "members": ["allUsers"]});
    site.cloud.add_binding("site", public);
    site.machine.boot(&stub).success();
}

#[test]
fn the_machine_s_own_faults_are_named() {
    let site = Site::new();
    let stub = site.publish(&hello());
    site.machine.write("/run/stub", &stub);
    let state = |options| {
        format!("mkdir -p /var/lib/bootpack; mount -t tmpfs -o {options} x /var/lib/bootpack;")
    };
    for (before, why) in [
        ("HOSTTYPE=riscv64".to_owned(), "no bootpack-vm for riscv64"),
        (state("size=64k"), "disk full"),
        (state("noexec"), "noexec"),
        (state("ro"), "cannot create"),
    ] {
        site.machine.sh(&format!("{before} bash /run/stub")).failure().says(why);
    }
}

#[test]
fn every_form_of_stub_passes_shellcheck_and_the_longest_is_short() {
    let Some(shellcheck) = tools::find("shellcheck") else { return };
    let site = Site::new();
    let mut proxied = hello();
    proxied["http_proxy"] =
        json!(format!("http://user:{}@proxy.example.com:3128", "p".repeat(470)));
    proxied["http_no_proxy"] = json!(vec!["host.example.com"; 60].join(","));
    let long_path = format!("gs://site/{}", "folder/".repeat(100));
    for (spec, store) in [(hello(), "folder"), (hello(), "gs://site"), (proxied, &long_path)] {
        let stub = site.author.publish(&spec.to_string(), &["--store", store, "--dry-run"]);
        assert!(stub.len() < 8192);
        Finished::with_input(site.author.program(&shellcheck).arg("-"), stub.as_bytes()).success();
    }
}
