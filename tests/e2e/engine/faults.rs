//! Every fault ends in the right bytes, or in a failure that names its cause.

use bootpack_bundle::report::State;
use bootpack_tests::cloud::{Effect, Fault, Gate, Scope, Service, VM_ACCOUNT};
use serde_json::json;

use crate::site::*;

const SIZE: usize = 300_000;
const CHUNK: usize = 16 << 20;

/// A machine that has its bootpack-vm, so that the stub asks for nothing.
struct Download {
    site: Site,
    stub: String,
    bytes: Vec<u8>,
    url: String,
}

impl Download {
    fn of(size: usize) -> Self {
        let site = Site::new();
        site.boot(&[]).success();
        let bytes = noise(size);
        let (runner, url) = site.blob("/srv/data", &bytes);
        let stub = site.publish(&[runner, tracer("after")]);
        Self { site, stub, bytes, url }
    }

    fn blob(&self) -> String {
        self.url.rsplit('/').next().unwrap().to_owned()
    }

    fn afresh(&self, fault: Fault) {
        self.site.cloud.clear_faults();
        self.site.cloud.clear_requests();
        self.site.cloud.inject(fault);
        self.site.machine.sh("rm -rf /var/lib/bootpack/cache; echo old >/srv/data").success();
    }

    #[track_caller]
    fn arrives(&self) -> bootpack_tests::Finished {
        let boot = self.site.machine.boot(&self.stub).success();
        assert!(self.site.machine.read_bytes("/srv/data") == self.bytes, "{boot}");
        assert_eq!(self.site.trace(), "after");
        boot
    }

    #[track_caller]
    fn fails(&self, causes: &[&str]) {
        let boot = self.site.machine.boot(&self.stub).failure();
        let last = boot.stderr.lines().last().unwrap();
        assert!(
            causes.iter().all(|cause| last.contains(cause)),
            "expected {causes:?} last in: {boot}"
        );
        assert_eq!(
            self.site.machine.sh("ls -A /srv | grep -F .bootpack; cat /srv/data").stdout,
            "old\n"
        );
        assert_eq!((self.site.trace(), self.site.status().state), (String::new(), State::Failed));
    }
}

#[test]
fn passing_faults_are_outlasted_on_every_object() {
    let download = Download::of(SIZE);
    let statuses = [503, 429, 408, 403].map(Effect::Status);
    for effect in
        statuses.into_iter().chain([Effect::Reset, Effect::CutAfter(100), Effect::FlipBit(100)])
    {
        for object in ["manifest.json", "signature.json", &download.blob()] {
            download.afresh(Fault::new(effect.clone()).on(object).times(2));
            download.arrives();
            assert!(download.site.requests_for(object).len() >= 3, "{effect:?} missed {object}");
        }
    }
}

#[test]
fn storms_on_storage_and_metadata_are_outlasted() {
    let download = Download::of(SIZE);
    download.afresh(Fault::status(429).times(7));
    download
        .site
        .cloud
        .inject(Fault::status(503).service(Service::Metadata).method("GET").times(5));
    download.arrives().says("retrying gs://site/").says("HTTP 429").says("HTTP 503");
}

#[test]
fn a_denial_is_explained_at_the_first_retry() {
    let download = Download::of(SIZE);
    download.afresh(Fault::status(403).on("manifest.json").times(3));
    let boot = download.arrives();
    assert_eq!(boot.stdout.matches("roles/storage.objectViewer").count(), 1, "{boot}");
}

#[test]
fn silent_and_trickling_replies_are_cut_off() {
    let mut download = Download::of(SIZE);
    download.site.machine.set_env("BOOTPACK_STALL_SECONDS", "0.3");
    for effect in [Effect::Hang, Effect::StallAfter(1000), Effect::Throttle(200)] {
        download.afresh(Fault::new(effect).on(download.blob()).times(2));
        download.arrives().says("retrying");
    }
}

#[test]
fn a_cut_reply_goes_on_from_where_it_stopped() {
    let download = Download::of(SIZE);
    download.afresh(Fault::new(Effect::CutAfter(120_000)).on(download.blob()));
    download.arrives();
    let requests = download.site.requests_for(&download.url);
    let ranges: Vec<_> = requests.iter().map(|request| request.range.as_deref()).collect();
    // The prefetch has one try of its own, unless the step gets there first.
    let of_the_step = [None, Some("bytes=120000-299999"), Some("bytes=240000-299999")];
    assert!(ranges.ends_with(&of_the_step) && ranges.len() <= 4, "{ranges:?}");
}

#[test]
fn a_token_that_expires_is_replaced() {
    let download = Download::of(SIZE);
    let gate = Gate::default();
    download.afresh(Fault::new(Effect::Wait(gate.clone())).on("manifest.json").times(1));
    let boot = download.site.start(&download.stub);
    gate.await_arrivals(1);
    download.site.cloud.expire_tokens();
    gate.open();
    finish(boot).success().says("HTTP 401");
    assert!(download.site.machine.read_bytes("/srv/data") == download.bytes);
}

#[test]
fn lasting_faults_name_the_object_the_account_and_the_cure() {
    let mut download = Download::of(SIZE);
    download.site.machine.set_env("BOOTPACK_RETRY_SECONDS", "0");
    let account = VM_ACCOUNT.rsplit(':').next().unwrap();
    let cases: [(Effect, &[&str]); 7] = [
        (Effect::Status(503), &[account, "HTTP 503"]),
        (Effect::Status(429), &[account, "HTTP 429"]),
        (Effect::Status(403), &[account, "roles/storage.objectViewer", "scope"]),
        (Effect::Status(404), &[account, "publish the bundle again"]),
        (Effect::Reset, &[account, "Private Google Access"]),
        (Effect::FlipBit(100), &["was refused"]),
        (Effect::Endless, &[]),
    ];
    for (effect, causes) in cases {
        for object in ["manifest.json", "signature.json", &download.blob()] {
            download.afresh(Fault::new(effect.clone()).on(object));
            download.fails(&[&["gs://site/default/default/", object], causes].concat());
        }
    }
    // The next success of the same boot stands in for all those failures.
    download.site.cloud.clear_faults();
    download.arrives();
    download.site.vm("status").success();
}

#[test]
fn what_waiting_cannot_cure_fails_at_once() {
    let download = Download::of(SIZE);
    download.afresh(Fault::status(503).times(0));
    download.site.cloud.vm().set_scope(Scope::Logging);
    download.fails(&["devstorage.read_only"]);
    download.site.cloud.vm().edit(|vm| vm.account = None);
    download.fails(&["give the VM a service account"]);
}

#[test]
fn a_full_or_read_only_destination_keeps_the_old_file() {
    let download = Download::of(SIZE);
    download
        .site
        .machine
        .sh("mount -t tmpfs -o size=64k tmpfs /srv; echo old >/srv/data")
        .success();
    download.fails(&["/srv/data", "No space left on device"]);
    download.site.machine.sh("mount -o remount,ro /srv").success();
    download.fails(&["/srv/data", "Read-only file system"]);
}

#[test]
fn a_full_cache_or_log_disk_does_not_stop_a_boot() {
    let download = Download::of(SIZE);
    let fill = "for d in /var/lib/bootpack/cache /var/log/bootpack; do
        mount -t tmpfs -o size=4k tmpfs $d && head -c 4096 /dev/zero >$d/filler; done";
    download.site.machine.sh(fill).success();
    download.arrives();
    download
        .site
        .boot(&[shell("talk", "echo hello")])
        .success()
        .says("hello\n")
        .says("No space left");
}

#[test]
fn a_once_step_does_not_start_when_its_journal_is_full() {
    let site = Site::new();
    let fill = "d=/var/lib/bootpack/journals; mkdir -p $d
        mount -t tmpfs -o size=4k tmpfs $d && head -c 4096 /dev/zero >$d/filler";
    site.machine.sh(fill).success();
    let boot = site.boot(&[tracer("a"), once(tracer("b"))]).failure();
    boot.says("runner:b failed: cannot write the journal").says("No space left");
    assert_eq!((site.trace().as_str(), site.status().state), ("a", State::Failed));
}

#[test]
fn a_large_file_comes_in_parallel_checked_ranges_and_bypasses_the_cache() {
    let mut download = Download::of(2 * CHUNK + 5);
    let gate = Gate::default();
    download.afresh(Fault::new(Effect::Wait(gate.clone())).on(download.blob()));
    download.site.cloud.inject(Fault::new(Effect::FlipBit(7)).on(download.blob()).times(1));
    let boot = download.site.start(&download.stub);
    gate.await_arrivals(3);
    gate.open();
    finish(boot).success();
    assert!(download.site.machine.read_bytes("/srv/data") == download.bytes);
    assert_eq!(download.site.requests_for(&download.url).len(), 4, "only the bad range again");
    download.site.machine.sh("find /var/lib/bootpack/cache -size +1M | grep .").failure();

    download.site.trace();
    download.site.machine.reboot();
    download.site.cloud.clear_requests();
    download.arrives();
    assert!(download.site.cloud.requests_to(Service::Storage).is_empty());

    download
        .site
        .machine
        .sh("printf x | dd of=/srv/data bs=1 seek=20000000 conv=notrunc")
        .success();
    download.site.cloud.inject(Fault::new(Effect::IgnoreRange));
    download.arrives();

    download.afresh(Fault::status(503).times(0));
    download.site.cloud.put(&download.url, [&download.bytes[..], b"more"].concat());
    download.fails(&[&download.url, "signed size"]);
}

#[test]
fn a_step_s_timeout_covers_its_download() {
    let site = Site::new();
    let (runner, url) = site.blob("/srv/data", &noise(SIZE));
    let stub = site.publish(&[with(runner, json!({"timeout": "1s"}))]);
    site.cloud.inject(Fault::new(Effect::Hang).on(url.rsplit('/').next().unwrap()));
    site.machine
        .boot(&stub)
        .failure()
        .says("runner:/srv/data failed")
        .says("timed out after 1.0 s");
    assert!(!site.machine.exists("/srv/data"));
}
