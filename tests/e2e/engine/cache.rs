use bootpack_tests::cloud::{Effect, Fault, Gate, Service};

use crate::site::*;

#[test]
fn a_reboot_asks_storage_for_nothing_and_works_while_it_is_down() {
    let mut site = Site::new();
    let (runner, _) = site.blob("payload", &noise(100_000));
    let stub = site.publish(&[runner, shell("size", "wc -c <payload >>/var/trace")]);
    site.machine.boot(&stub).success();
    site.machine.reboot();
    site.cloud.clear_requests();
    site.cloud.inject(Fault::status(503));
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "100000 100000");
    assert!(site.cloud.requests_to(Service::Storage).is_empty());
}

#[test]
fn each_damaged_entry_is_fetched_again() {
    let site = Site::new();
    let bytes = noise(100_000);
    let stub = site.publish(&[site.blob("/srv/data", &bytes).0]);
    site.machine.boot(&stub).success();
    for (kind, requests) in [("manifest", 2), ("signature", 2), ("blob", 1)] {
        let damage = format!(
            "printf '!!' | dd of=$(echo /var/lib/bootpack/cache/*.{kind}) bs=1 seek=90 conv=notrunc"
        );
        site.machine.sh(&format!("{damage} && rm /srv/data")).success();
        site.cloud.clear_requests();
        site.machine.boot(&stub).success();
        assert!(site.machine.read_bytes("/srv/data") == bytes);
        assert_eq!(site.cloud.requests_to(Service::Storage).len(), requests, "{kind}");
    }
}

#[test]
fn small_blobs_arrive_while_earlier_steps_run() {
    let site = Site::new();
    let (runner, url) = site.blob("/srv/data", &noise(100_000));
    let boot = site.start(&site.publish(&[gate("first"), runner]));
    eventually("the blob's request", || !site.requests_for(&url).is_empty());
    assert!(!site.machine.exists("/srv/data"), "a file is written at its turn");
    site.machine.write("/run/go", "");
    finish(boot).success();
    assert_eq!(site.requests_for(&url).len(), 1);
}

#[test]
fn the_entries_used_longest_ago_make_room() {
    let site = Site::new();
    site.boot(&[]).success();
    let fill = "cd /var/lib/bootpack/cache; truncate -s 300M old.blob recent.blob; touch -d 2001-01-01 old.blob";
    site.machine.sh(fill).success();
    site.boot(&[tracer("new")]).success();
    assert_eq!(site.machine.sh("cd /var/lib/bootpack/cache; ls *.blob").stdout, "recent.blob\n");
}

#[test]
fn the_prefetch_is_parallel_again_after_an_outage() {
    let mut site = Site::new();
    // The retries of one held request must not pass for parallel requests.
    site.machine.set_env("BOOTPACK_STALL_SECONDS", "600");
    site.boot(&[]).success();
    let (mut runners, urls): (Vec<_>, Vec<_>) =
        (0..20).map(|it| site.blob(&format!("/srv/{it}"), &noise(1000 + it))).unzip();
    runners.insert(0, gate("first"));
    let stub = site.publish(&runners);
    let name = |url: &String| url.rsplit('/').next().unwrap().to_owned();
    urls.iter().for_each(|url| site.cloud.inject(Fault::status(503).on(name(url))));
    let boot = site.start(&stub);
    eventually("every worker to fail", || {
        urls[..8].iter().all(|url| site.requests_for(url).iter().any(|it| it.status == 503))
    });
    site.cloud.clear_faults();
    let held = Gate::default();
    urls[10..]
        .iter()
        .for_each(|url| site.cloud.inject(Fault::new(Effect::Wait(held.clone())).on(name(url))));
    site.machine.write("/run/go", "");
    held.await_arrivals(4);
    held.open();
    finish(boot).success();
}

#[test]
fn the_cache_takes_no_room_that_the_files_need() {
    let site = Site::new();
    let tight = "mkdir /srv/disk; mount -t tmpfs -o size=9m tmpfs /srv/disk; cd /srv/disk; mkdir cache files
        mkdir -p /var/lib/bootpack/cache; mount --bind cache /var/lib/bootpack/cache
        head -c 3M /dev/zero >cache/$(printf %064d 0).blob";
    site.machine.sh(tight).success();
    let file = |it: usize| site.blob(&format!("/srv/disk/files/{it}"), &noise((1 << 20) + it)).0;
    site.boot(&(0..8).map(file).collect::<Vec<_>>()).success();
}

#[test]
fn blobs_past_a_bundle_s_share_of_the_cache_arrive_early_too_and_do_not_stay() {
    let site = Site::new();
    let (mut runners, urls): (Vec<_>, Vec<_>) =
        (0..18).map(|it| site.blob(&format!("/srv/{it}"), &noise((16 << 20) - it))).unzip();
    runners.insert(0, gate("first"));
    let boot = site.start(&site.publish(&runners));
    let count = || site.machine.sh("ls /var/lib/bootpack/cache/*.blob | wc -l").stdout;
    eventually("every blob to arrive", || count() == "18\n");
    site.machine.write("/run/go", "");
    finish(boot).success();
    assert!(urls.iter().all(|url| site.requests_for(url).len() == 1));
    assert_eq!(count(), "16\n");
}
