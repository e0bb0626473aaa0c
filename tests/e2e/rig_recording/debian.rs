//! Real packages under Debian's own signatures, on a guest with no network.

use std::collections::BTreeSet;
use std::time::Duration;

use bootpack_tests::rig::{Container, Guest};
use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Finished, tools};
use serde_json::{Value, json};

use crate::Lab;

const RELEASED: &str = "deb http://files.test/debian bookworm main\n";
const SECURITY: &str = "deb http://files.test/debian-security bookworm-security main\n";
const INSTALL: &str = "set -e
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends docker.io ansible-core openmpi-bin
docker --version; ansible --version; ompi_info --version";
const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

fn spec(sources: &str) -> Value {
    let mut install = shell("install.sh", INSTALL);
    install["run"] = json!("once");
    json!({"runners": [data("/etc/apt/sources.list", sources), install]})
}

fn packages(guest: &mut Container) -> BTreeSet<String> {
    guest.sh("dpkg-query -W").lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_same(found: &BTreeSet<String>, expected: &BTreeSet<String>) {
    let extra = Vec::from_iter(found.difference(expected));
    let missing = Vec::from_iter(expected.difference(found));
    assert!(found == expected, "extra: {extra:?}, missing: {missing:?}");
}

#[test]
fn real_packages_are_installed_patched_and_rolled_back_after_the_index_has_expired() {
    let (Some(mut lab), Some(clients)) = (Lab::new(), tools::cached("guest/clients/root")) else {
        return;
    };
    let mirror = tools::cache().join("packages/real_debian");
    lab.servers.sh(&format!("ln -s {}/debian* .", mirror.display()));
    let mirrored_ago =
        mirror.join("stamp").metadata().unwrap().modified().unwrap().elapsed().unwrap();
    let library = format!("usr/lib/{}-linux-gnu/faketime/libfaketime.so.1", std::env::consts::ARCH);
    let guest = |lab: &Lab| {
        let mut guest = lab.guest("base");
        guest.write("/usr/lib/libfaketime.so", std::fs::read(clients.join(&library)).unwrap());
        // Docker cannot start in this kind of guest.
        guest.sh("printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin /usr/sbin/policy-rc.d");
        guest
    };
    let run = |guest: &mut Container, since_mirroring: Duration, command: &str| -> Finished {
        let offset = since_mirroring.as_secs_f64() - mirrored_ago.as_secs_f64();
        guest.run(&format!("export LD_PRELOAD=/usr/lib/libfaketime.so NO_FAKE_STAT=1 FAKETIME={offset:+.0}; {command}"))
    };
    let boot = |guest: &mut Container, since_mirroring, stub: &str| {
        guest.write("/srv/stub", stub);
        run(guest, since_mirroring, "bash /srv/stub").success();
        packages(guest)
    };
    let [(released, released_packages), (patched, patched_packages)] =
        [spec(RELEASED), spec(&format!("{RELEASED}{SECURITY}"))].map(|spec| {
            let mut recorder = guest(&lab);
            let packages = boot(&mut recorder, Duration::ZERO, &lab.publish("record", &spec));
            (lab.pin(&mut recorder, &spec), packages)
        });
    assert_ne!(released_packages, patched_packages);

    let mut late = guest(&lab);
    late.write("/etc/apt/sources.list", SECURITY);
    run(&mut late, MONTH, "apt-get update").exits(100).says("is expired");
    lab.servers.stop();
    assert_same(&boot(&mut late, MONTH, &patched), &patched_packages);
    drop(late);

    let mut node = guest(&lab);
    assert_same(&boot(&mut node, MONTH, &released), &released_packages);
    node.write("/srv/stub", &patched);
    run(&mut node, MONTH, "bootpack-vm update --stub /srv/stub --dry-run").says("was recorded as");
    run(&mut node, MONTH, "bootpack-vm update --stub /srv/stub")
        .success()
        .never_says("Docker version");
    assert_same(&packages(&mut node), &patched_packages);
    run(&mut node, MONTH, "bootpack-vm drift").success();
    println!("{}", run(&mut node, MONTH, "bootpack-vm rollback").success());
    assert_same(&packages(&mut node), &released_packages);

    node.sh("sed -i '/^Package: docker.io$/,/^$/s/^Version: .*/Version: 99/' /var/lib/dpkg/status");
    node.run("bootpack-vm drift").failure().says("docker.io is 99");
}
