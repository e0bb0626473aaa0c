//! The stub's download of `bootpack-vm`, on bad networks.

use bootpack_tests::Finished;
use bootpack_tests::cloud::{Effect, Fault, Refusal, Service, VM_ACCOUNT};
use serde_json::json;

use super::{NOTICE, System, hello};
use crate::tls::TlsServer;
use crate::{Site, pinned};

on_each_system! {
    passing_faults_are_outlasted,
    a_cut_download_resumes_by_range,
    a_final_error_names_the_object_the_account_and_the_cure,
    the_curlrc_of_root_is_ignored,
    a_redirect_to_http_is_refused_and_a_reason_stays_plain_text,
    a_busy_metadata_server_is_asked_again_and_never_through_a_proxy,
    the_bucket_is_not_asked_until_there_is_a_token,
    a_vm_without_a_service_account_boots_only_from_a_public_bucket,
}

/// Boots with `faults` aimed at the executable, and patience enough to outlast them or not.
fn boot_through(system: &System, faults: &[Fault], patient: bool) -> (Site, Finished) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", if patient { "600" } else { "0" });
    site.machine.set_env("BOOTPACK_STALL_SECONDS", "5");
    site.cloud.clear_requests();
    faults.iter().for_each(|fault| site.cloud.inject(fault.clone().on(pinned(&stub, "sha256"))));
    let boot = site.machine.boot(&stub);
    assert_eq!(site.machine.exists("/ran"), boot.code == Some(0), "{boot}");
    site.machine.sh("! compgen -G '/var/lib/bootpack/bin/partial/*'").success();
    (site, boot)
}

fn passing_faults_are_outlasted(system: &System) {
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
                boot_through(system, &[Fault::new(effect).times(1)], true)
                    .1
                    .success()
                    .says("retrying")
                    .says(cause)
            });
        }
    });
}

fn a_cut_download_resumes_by_range(system: &System) {
    let (site, boot) =
        boot_through(system, &[Fault::new(Effect::CutAfter(100_000)).times(2)], true);
    boot.success();
    let requests = site.cloud.requests_to(Service::Storage);
    let for_executable = requests.iter().filter(|request| request.path.contains("blobs"));
    let ranges: Vec<_> = for_executable.map(|request| request.range.as_deref()).collect();
    assert_eq!(ranges, [None, Some("bytes=100000-"), Some("bytes=200000-")]);

    // The body of an error must not end up in the download.
    let busy = [Effect::CutAfter(100_000), Effect::Status(503)];
    let busy = busy.map(|effect| Fault::new(effect).times(1));
    boot_through(system, &busy, true).1.success().never_says("SHA-256");

    let ignored =
        [Effect::CutAfter(100_000), Effect::IgnoreRange].map(|effect| Fault::new(effect).times(1));
    boot_through(system, &ignored, true).1.success().never_says("SHA-256");
}

fn a_final_error_names_the_object_the_account_and_the_cure(system: &System) {
    let account = VM_ACCOUNT.trim_start_matches("serviceAccount:");
    let perimeter = "organization's policy. vpcServiceControlsUniqueIdentifier: Zm9yLXRlc3Rz \
                     (HTTP 403); VPC Service Controls keeps this VM from the bucket [";
    // Where the stub is patient, it would go on for ten minutes unless it saw that that is no use.
    for (effect, patient, cure, code) in [
        (Effect::Status(403), false, "roles/storage.objectViewer", "store-denied"),
        (Effect::Refuse(Refusal::ServicePerimeter), false, perimeter, "store-denied"),
        (Effect::Refuse(Refusal::MissingScope), true, "devstorage.read_only", "store-denied"),
        (Effect::Refuse(Refusal::RequesterPays), true, "Requester Pays buckets", "store-denied"),
        (Effect::Status(503), false, "HTTP 503", "store-unreachable"),
        (Effect::Reset, false, "Private Google Access", "store-unreachable"),
        (Effect::Status(404), true, "publish the bundle again", "store-missing"),
        (Effect::Status(400), true, "HTTP 400", "store-unreachable"),
        (Effect::Endless, true, "signed SHA-256", "not-signed-bytes"),
    ] {
        let (site, boot) = boot_through(system, &[Fault::new(effect)], patient);
        let boot =
            boot.failure().says(&format!("{}/blobs/", Site::FOLDER)).says(account).says(cure);
        assert!(boot.stderr.ends_with(&format!(" [{code}]\n")), "{boot}");
        assert_eq!(boot.stderr.contains("retrying"), code == "not-signed-bytes", "{boot}");
        assert!(site.machine.read(NOTICE).contains(cure));
    }
}

/// This line would make every curl fail.
fn the_curlrc_of_root_is_ignored(system: &System) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    site.machine.write("/srv/.curlrc", "max-filesize = 1\n");
    site.machine.set_env("HOME", "/srv");
    site.machine.boot(&stub).success();
}

fn a_redirect_to_http_is_refused_and_a_reason_stays_plain_text(system: &System) {
    let mut site = system.site();
    let Some(server) = TlsServer::start(&site.author, "SYSTEM:cat reply; cat >/dev/null") else {
        return;
    };
    let stub = site.publish(&hello());
    site.machine.set_env("STORAGE_EMULATOR_HOST", &server.url);
    site.machine.set_env("CURL_CA_BUNDLE", &server.authority);
    let answer = |head: &str, body: &str| {
        let reply = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        site.author.write("reply", reply);
        site.machine.boot(&stub).failure()
    };
    site.cloud.clear_requests();

    let redirect = format!("302 Found\r\nLocation: {}/storage/v1/b/site", site.cloud.url());
    answer(&redirect, "").says("a redirect must stay on HTTPS");
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);

    let reason = format!("one\ntwo\x1b[2J\0$(touch /ran) {}", "x".repeat(5000));
    let refused = answer("403 Forbidden", &reason).says("one two [2J $(touch /ran) xxx");
    assert!(refused.stderr.len() < 1000 && !site.machine.exists("/ran"), "{refused}");
}

fn a_busy_metadata_server_is_asked_again_and_never_through_a_proxy(system: &System) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    for status in [503, 403] {
        site.cloud.inject(Fault::status(status).service(Service::Metadata).on("token").times(1));
    }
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
    site.machine
        .boot(&stub)
        .success()
        .says("gave no token (HTTP 503)")
        .says("gave no token (HTTP 403)");
}

fn the_bucket_is_not_asked_until_there_is_a_token(system: &System) {
    let site = system.site();
    let stub = site.publish(&hello());
    site.cloud.clear_requests();
    site.cloud.inject(Fault::status(503).service(Service::Metadata));
    site.machine.boot(&stub).failure().says("gave no token (HTTP 503)");
    assert_eq!(site.cloud.requests_to(Service::Storage).len(), 0);
}

fn a_vm_without_a_service_account_boots_only_from_a_public_bucket(system: &System) {
    let mut site = system.site();
    let stub = site.publish(&hello());
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", "600");
    site.cloud.vm().edit(|vm| vm.account = None);
    site.machine.boot(&stub).failure().says("/blobs/").says("give the VM a service account");

    let public = json!({"role": "roles/storage.objectViewer", "members": ["allUsers"]});
    site.cloud.add_binding("site", public);
    site.machine.boot(&stub).success();
}
