//! Locks, interruptions, mirrors that are down, and keys.

use bootpack_tests::Mirror;
use bootpack_tests::rig::Guest;

use crate::Node;

const DOCKER: &str = "docker: {enabled: true}";

/// Holds a lock as dpkg and rpm do, until the unit `holder` is stopped.
fn hold(node: &mut Node, lock: &str) {
    let holder = "import fcntl, signal, sys; lock = open(sys.argv[1], 'w'); \
                  fcntl.lockf(lock, fcntl.LOCK_EX); open('/run/held', 'w'); signal.pause()";
    node.sh(&format!(
        "rm -f /run/held; ln -sf /usr/bin/python3 /run/upgrader
         systemd-run --unit=holder /run/upgrader -c \"{holder}\" {lock}
         until [[ -e /run/held ]]; do sleep 0.1; done"
    ));
}

#[test]
fn each_lock_of_apt_is_waited_for_and_its_holder_named_at_the_deadline() {
    let Some(mut node) = Node::debian() else { return };
    for lock in ["/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"] {
        hold(&mut node, lock);
        let failure = format!("after 1 s, {lock} is held by upgrader (process ");
        node.run_impatiently(DOCKER).failure().says(&failure);
        node.sh("systemctl stop holder");
    }
    hold(&mut node, "/var/lib/dpkg/lock-frontend");
    node.start(DOCKER);
    node.guest.wait_for_console(&["waiting: /var/lib/dpkg/lock-frontend is held by upgrader"]);
    node.sh("[[ ! -e /usr/bin/dockerd ]]; systemctl stop holder");
    node.wait_for_success();
    node.sh("systemctl is-active docker");
}

#[test]
fn a_lock_of_dnf_is_waited_for() {
    let Some(mut node) = Node::el("rhel", "9.4") else { return };
    node.sh("systemd-run --unit=holder sleep infinity; mkdir -p /var/lib/dnf
             systemctl show -P MainPID holder >/var/lib/dnf/rpmdb_lock.pid");
    node.start(DOCKER);
    node.guest.wait_for_console(&["waiting: /var/lib/dnf/rpmdb_lock.pid is held by"]);
    node.sh("systemctl stop holder");
    node.wait_for_success();
    node.sh("rpm -q docker-ce; systemctl is-active docker");
}

#[test]
fn a_mirror_that_is_down_is_retried_until_it_is_back() {
    for start in [Node::debian, || Node::el("rocky", "9.4")] {
        let Some(mut node) = start() else { return };
        node.sh(&format!("curl -sSfo /root/key {}/key.asc", Mirror::URL));
        let repository = format!("{}/docker", Mirror::URL);
        let spec = format!(
            "{DOCKER}\npackage_mirrors: {{docker_repository: '{repository}', docker_key: 'file:///root/key'}}"
        );
        node.mirror = None;
        node.run_impatiently(&spec).failure().says("127.0.0.2").says("retried for 1 s");
        node.start(&spec);
        node.guest.wait_for_console(&["will try again"]);
        node.mirror = Mirror::start(&node.rig);
        node.wait_for_success();
        node.sh("systemctl is-active docker");
    }
}

#[test]
fn an_unrelated_repository_that_is_down_stops_neither_apt_nor_dnf() {
    let dnf = "[gone]\nbaseurl=http://127.0.0.2:8000/gone\ngpgkey=file:///key\nskip_if_unavailable=False\n";
    let (debian, rocky) = (Node::debian as fn() -> _, || Node::el("rocky", "8.10"));
    for (start, path, text) in [
        (debian, "/etc/apt/sources.list.d/gone.list", "deb http://127.0.0.2:8000/gone a b\n"),
        (rocky, "/etc/yum.repos.d/gone.repo", dnf),
    ] {
        let Some(mut node) = start() else { return };
        node.guest.write(path, text);
        node.run(DOCKER).success().never_says("will try again");
    }
}

#[test]
fn an_installation_that_was_cut_off_is_finished_though_its_program_is_there() {
    let Some(mut node) = Node::debian() else { return };
    for (spec, package) in
        [(DOCKER, "docker-ce"), ("install_stackdriver_agent: true", "stackdriver-agent")]
    {
        node.sh(&format!("touch /run/kill-in-{package}"));
        let cut_off = node.run(spec);
        assert_ne!(cut_off.code, Some(0));
        let audit = node.guest.run("dpkg --audit");
        assert!(audit.stdout.contains(package), "{audit}\n{cut_off}");
        node.run(spec).success();
        assert_eq!(node.sh("dpkg --audit"), "");
    }
    node.sh("systemctl is-active stackdriver-agent; systemctl is-active google-fluentd");
}

#[test]
fn packages_are_refused_unless_the_expected_key_signed_them() {
    let (debian, rocky) = (Node::debian as fn() -> _, || Node::el("rocky", "8.10"));
    for (start, pinned, complaint) in [
        (debian, "9DC858229FC7DD38854AE2D88D81803C0EBFCD88", "is not signed"),
        (rocky, "060A61C51B558A7F742B77AAC52FEB6B621E9F35", "GPG check FAILED"),
    ] {
        let Some(mut node) = start() else { return };
        let url = Mirror::URL;
        let spec = format!("{DOCKER}\npackage_mirrors:\n  docker_repository: {url}/docker\n");
        node.run(&spec)
            .failure()
            .says(&format!("its fingerprint should be {pinned}"))
            .says("[repository-key-unusable]");
        let wrong_key = format!("{spec}  docker_key: {url}/stranger.asc");
        node.run(&wrong_key).failure().says(complaint).never_says("will try again");
        let left = "ls /usr/bin/dockerd /etc/{apt/sources.list.d,apt/keyrings,yum.repos.d}/*docker* || true";
        assert_eq!(node.sh(left), "");
    }
}
