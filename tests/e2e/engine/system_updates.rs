//! Updates and rollbacks of packages, holds and mounts, with the real apt and dpkg.

use serde_json::{Value, json};

use crate::site::*;

/// Makes these apt's only packages. `broken` 1 cannot be configured, and `server` and `client` each
/// need the `library` of their own version.
const REPOSITORY: &str = r#"set -e; mkdir /srv/repo; cd /srv/repo
for package in tool_1 tool_2 tool_3 broken_{0,1} {server,client,library}_{1,2}; do
  mkdir -p $package/DEBIAN
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: x\nDescription: x\n' ${package/_/ } >$package/DEBIAN/control
  [[ $package != broken_1 ]] || install -m 755 <(echo -e '#!/bin/sh\nfalse') $package/DEBIAN/postinst
  [[ $package != server* && $package != client* ]] || echo "Depends: library (= ${package#*_})" >>$package/DEBIAN/control
  dpkg-deb --build $package >/dev/null
  { cat $package/DEBIAN/control; echo "Filename: $package.deb"; echo "Size: $(stat -c %s $package.deb)"
    echo "SHA256: $(sha256sum <$package.deb | cut -c 1-64)"; echo; } >>Packages
done
rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list"#;

fn site() -> Site {
    let site = Site::new();
    site.machine.sh(REPOSITORY).success();
    site
}

fn publish(site: &Site, tasks: &[Value]) -> String {
    let content = json!([{"hosts": "localhost", "tasks": tasks}]).to_string();
    let runner = json!({"type": "ansible-local", "destination": "site.yml", "content": content});
    let spec = json!({"compile_playbooks": true, "install_ansible": false, "runners": [runner]});
    site.publish_spec(&spec, &[])
}

fn install(name: &str) -> Value {
    json!({"apt": {"name": name}})
}

fn tool(site: &Site) -> String {
    site.machine.sh("dpkg-query -W -f '${Version} ${db:Status-Want}' tool").stdout
}

#[test]
fn a_named_version_is_reached_in_both_directions_through_the_bundle_s_own_hold() {
    let selection = json!({"dpkg_selections": {"name": "tool", "selection": "hold"}});
    for hold in [selection, json!({"command": "apt-mark hold tool"})] {
        let site = site();
        let version = |number| publish(&site, &[install(&format!("tool={number}")), hold.clone()]);
        site.machine.boot(&version(2)).success();
        site.update(&version(3), "").success();
        assert_eq!(tool(&site), "3 hold");
        site.vm("rollback").success();
        assert_eq!(tool(&site), "2 hold");
        site.machine.boot(&version(1)).success();
        assert_eq!(tool(&site), "1 hold");
        site.vm("drift").success();
    }
}

#[test]
fn a_rollback_takes_back_a_version_and_a_hold_that_only_the_later_bundle_has() {
    let site = site();
    site.machine.sh("dpkg -i /srv/repo/tool_1.deb").success();
    site.machine.boot(&publish(&site, &[install("tool")])).success();
    let hold = json!({"dpkg_selections": {"name": "tool", "selection": "hold"}});
    site.update(&publish(&site, &[install("tool=2"), hold]), "").success();
    site.vm("rollback").success();
    assert_eq!(tool(&site), "1 install");
}

#[test]
fn the_administrator_s_hold_stops_an_update() {
    let site = site();
    site.machine.boot(&publish(&site, &[install("tool=1")])).success();
    site.machine.sh("apt-mark hold tool").success();
    site.update(&publish(&site, &[install("tool=2")]), "").failure().says("Held packages");
    assert_eq!(tool(&site), "1 hold");
}

#[test]
fn a_package_that_could_not_be_configured_can_be_removed() {
    let site = site();
    site.machine.boot(&publish(&site, &[install("broken")])).failure();
    site.update(&publish(&site, &[json!({"apt": {"name": "broken", "state": "absent"}})]), "")
        .success();
    site.machine.sh("dpkg --audit; dpkg -s broken").failure().never_says("half-configured");
}

#[test]
fn a_mount_gets_its_new_source_or_the_update_fails_and_leaves_the_old_one() {
    let site = Site::new();
    site.machine
        .sh(": >/etc/fstab; mkdir /srv/{a,b}; echo a >/srv/a/name; echo b >/srv/b/name")
        .success();
    let [a, b, missing] = ["a", "b", "missing"].map(|source| {
        let mount = json!({"path": "/srv/data", "src": format!("/srv/{source}"), "fstype": "none", "opts": "bind", "state": "mounted"});
        publish(&site, &[json!({ "ansible.posix.mount": mount })])
    });
    let mounted = || site.machine.sh("cat /srv/data/name; cut -d ' ' -f 1 /etc/fstab").stdout;
    site.machine.boot(&a).success();
    site.update(&b, "").success();
    assert_eq!(mounted(), "b\n/srv/b\n");
    site.vm("rollback").success();
    assert_eq!(mounted(), "a\n/srv/a\n");
    site.update(&missing, "").failure();
    assert_eq!(mounted(), "a\n/srv/a\n");
}

#[test]
fn a_mount_s_options_follow_a_rollback_and_drift_sees_it_become_read_only() {
    let site = Site::new();
    site.machine.write("/etc/fstab", "");
    let version = |options: &str| {
        let mount = json!({"path": "/srv/data", "src": "tmpfs", "fstype": "tmpfs", "opts": options, "state": "mounted"});
        publish(&site, &[json!({ "mount": mount })])
    };
    let options = || site.machine.sh("findmnt -no OPTIONS /srv/data");
    site.machine.boot(&version("rw,size=1m")).success();
    site.update(&version("rw,size=2m"), "").success();
    options().says("size=2048k");
    site.vm("rollback").success();
    options().says("size=1024k");
    site.vm("drift").success();

    site.machine.sh("mount -o remount,ro /srv/data").success();
    site.vm("drift").failure().says("/srv/data is mounted with other options");
    site.vm("drift --repair").success();
    options().says("rw,");
}

fn versions(site: &Site, names: &str) -> String {
    site.machine
        .sh(&format!("dpkg-query -W -f '${{Version}} ${{db:Status-Status}}, ' {names}"))
        .stdout
}

#[test]
fn packages_that_need_exact_versions_of_each_other_go_back_together() {
    for earlier in [json!("server=1"), json!("server")] {
        let site = site();
        let first = "apt-get update; apt-get install -y {server,client,library}=1";
        site.machine.sh(first).success();
        site.machine.boot(&publish(&site, &[json!({"apt": {"name": earlier}})])).success();
        site.update(&publish(&site, &[install("server=2")]), "").success();
        assert_eq!(versions(&site, "server client library"), "2 installed, ".repeat(3));
        site.vm("rollback").success();
        assert_eq!(versions(&site, "server client library"), "1 installed, ".repeat(3));
    }
}

#[test]
fn a_rollback_replaces_or_names_a_package_that_could_not_be_configured() {
    let site = site();
    site.machine.boot(&publish(&site, &[install("broken=0")])).success();
    site.update(&publish(&site, &[install("broken=1")]), "").failure();
    site.vm("rollback").success();
    assert_eq!(versions(&site, "broken"), "0 installed, ");

    let site = self::site();
    site.machine.boot(&publish(&site, &[install("tool")])).success();
    site.update(&publish(&site, &[install("tool"), install("broken")]), "").failure();
    site.vm("rollback").success().says("the packages broken stays");
}

#[test]
fn an_update_removes_a_package_through_the_bundle_s_own_hold() {
    let site = site();
    let hold = json!({"dpkg_selections": {"name": "tool", "selection": "hold"}});
    site.machine.boot(&publish(&site, &[install("tool=1"), hold])).success();
    let remove = json!({"apt": {"name": "tool", "state": "absent"}});
    site.update(&publish(&site, &[remove]), "").success();
    assert_eq!(tool(&site), "");
}

#[test]
fn a_rollback_reads_the_lists_of_the_repository_that_it_has_put_back() {
    let site = site();
    let split = "cd /srv; : >/etc/apt/sources.list; for n in 1 2; do
        cp -r repo repo-$n; awk -v RS= -v ORS='\\n\\n' /tool_$n/ repo/Packages >repo-$n/Packages; done";
    site.machine.sh(split).success();
    let source = |number: u8, state: &str| {
        let line = format!("deb [trusted=yes] file:/srv/repo-{number} ./");
        json!({"apt_repository": {"repo": line, "filename": "lab", "state": state}})
    };
    site.machine.boot(&publish(&site, &[source(1, "present"), install("tool=1")])).success();
    let later = [source(1, "absent"), source(2, "present"), install("tool=2")];
    site.update(&publish(&site, &later), "").success();
    site.vm("rollback").success();
    assert_eq!(tool(&site), "1 install");
}
