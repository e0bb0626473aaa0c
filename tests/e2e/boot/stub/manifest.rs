//! The manifest and signature that the stub fetches beside `bootpack-vm`.

use bootpack_tests::cloud::{Effect, Fault, Gate, Service};

use super::{System, hello};
use crate::Site;
use crate::tls::TlsServer;

const CACHE: &str = "/var/lib/bootpack/cache";

on_each_system! {
    only_a_curl_that_sends_requests_side_by_side_fetches_them,
}

#[test]
fn all_three_requests_are_sent_before_any_is_answered() {
    let site = Site::new();
    let (stub, gate) = (site.publish(&hello()), Gate::default());
    site.cloud.inject(Fault::new(Effect::Wait(gate.clone())));
    std::thread::scope(|scope| {
        let boot = scope.spawn(|| site.machine.boot(&stub));
        gate.await_arrivals(3);
        let has_started = site.machine.exists("/usr/bin/bootpack-vm");
        gate.open();
        boot.join().unwrap().success();
        assert!(!has_started);
    });
}

/// Only curl trusts this server, so the boot succeeds only if bootpack-vm has nothing to fetch.
fn only_a_curl_that_sends_requests_side_by_side_fetches_them(system: &System) {
    let mut site = system.site();
    let backend = format!("TCP:{}", site.cloud.address());
    let Some(server) = TlsServer::start(&site.author, &backend) else { return };
    let stub = site.publish(&hello());
    site.machine.set_env("STORAGE_EMULATOR_HOST", &server.url);
    site.machine.set_env("CURL_CA_BUNDLE", &server.authority);
    site.cloud.clear_requests();

    let boot = site.machine.boot(&stub);
    if site.machine.sh("curl --version").stdout.starts_with("curl 7.61") {
        boot.failure().says("manifest.json").says("certificate");
        assert_eq!(site.cloud.requests_to(Service::Storage).len(), 1);
    } else {
        boot.success();
        assert_eq!(site.cloud.requests_to(Service::Storage).len(), 3);
    }
}

#[test]
fn bootpack_vm_fetches_again_what_the_stub_got_wrong() {
    for (effect, object) in [
        (Effect::FlipBit(100), "manifest.json"),
        (Effect::FlipBit(100), "signature.json"),
        (Effect::Status(503), "manifest.json"),
        (Effect::CutAfter(10), "signature.json"),
        (Effect::Endless, "manifest.json"),
        (Effect::Hang, "manifest.json"),
    ] {
        let mut site = Site::new();
        site.machine.set_env("BOOTPACK_STALL_SECONDS", "10");
        let stub = site.publish(&hello());
        site.cloud.clear_requests();
        site.cloud.inject(Fault::new(effect).on(object).times(1));
        site.machine.boot(&stub).success();

        let requests = site.cloud.requests_to(Service::Storage);
        assert_eq!(requests.iter().filter(|it| it.path.contains("blobs")).count(), 1);
        let kept = format!("stat -c %a {CACHE}; ls {CACHE} | cut -d. -f2-");
        assert_eq!(site.machine.sh(&kept).stdout, "700\nmanifest\nsignature\n");
        site.cloud.inject(Fault::new(Effect::Reset));
        site.machine.boot(&stub).success();
    }
}
