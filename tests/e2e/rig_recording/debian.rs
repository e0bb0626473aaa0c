//! Real packages under Debian's own signatures, on a guest with no network.

use std::collections::BTreeSet;

use bootpack_tests::rig::{Container, Guest};
use bootpack_tests::runner::{data, shell};
use bootpack_tests::tools;
use serde_json::{Value, json};

use crate::Lab;

const RELEASED: &str = "deb http://files.test/debian bookworm main\n";
const SECURITY: &str = "deb http://files.test/debian-security bookworm-security main\n";
const INSTALL: &str = "set -e
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends docker.io ansible-core openmpi-bin
docker --version; ansible --version; ompi_info --version";
/// However old the mirror's index is, apt takes it for valid with the first, and for expired with the second.
const WHILE_VALID: &str = "Acquire::Min-ValidTime 1000000000;";
const ONCE_EXPIRED: &str = "Acquire::Max-ValidTime 1;";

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
    let Some(mut lab) = Lab::new() else { return };
    let Some(mirror) = tools::cached("packages/real_debian") else { return };
    lab.servers.sh(&format!("ln -s {}/debian* .", mirror.display()));
    let guest = |lab: &Lab, validity: &str| {
        let mut guest = lab.guest("base");
        guest.write("/etc/apt/apt.conf.d/validity", validity);
        // Docker cannot start in this kind of guest.
        guest.sh("printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin /usr/sbin/policy-rc.d");
        guest
    };
    let boot = |guest: &mut Container, stub: &str| {
        guest.write("/srv/stub", stub);
        guest.run("bash /srv/stub").success();
        packages(guest)
    };
    let [(released, released_packages), (patched, patched_packages)] =
        [spec(RELEASED), spec(&format!("{RELEASED}{SECURITY}"))].map(|spec| {
            let mut recorder = guest(&lab, WHILE_VALID);
            let packages = boot(&mut recorder, &lab.publish("record", &spec));
            (lab.pin(&mut recorder, &spec), packages)
        });
    assert_ne!(released_packages, patched_packages);

    let mut late = guest(&lab, ONCE_EXPIRED);
    late.write("/etc/apt/sources.list", SECURITY);
    late.run("apt-get update").exits(100).says("is expired");
    lab.servers.stop();
    assert_same(&boot(&mut late, &patched), &patched_packages);
    drop(late);

    let mut node = guest(&lab, ONCE_EXPIRED);
    assert_same(&boot(&mut node, &released), &released_packages);
    node.write("/srv/stub", &patched);
    node.run("bootpack-vm update --stub /srv/stub --dry-run").says("was recorded as");
    node.run("bootpack-vm update --stub /srv/stub").success().never_says("Docker version");
    assert_same(&packages(&mut node), &patched_packages);
    node.run("bootpack-vm drift").success();
    println!("{}", node.run("bootpack-vm rollback").success());
    assert_same(&packages(&mut node), &released_packages);

    node.sh("sed -i '/^Package: docker.io$/,/^$/s/^Version: .*/Version: 99/' /var/lib/dpkg/status");
    node.run("bootpack-vm drift").failure().says("docker.io is 99");
}
