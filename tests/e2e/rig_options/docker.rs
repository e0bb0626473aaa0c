//! Docker's restarts, socket and place in the boot. `rig_vm` runs real containers.

use bootpack_tests::rig::Guest;

use crate::Node;

fn spec(settings: &str) -> String {
    format!("docker: {{enabled: true, {settings}}}")
}

/// The configuration with which the stand-in was started, each time.
fn starts(node: &mut Node) -> Vec<String> {
    node.sh("cat /var/log/docker-starts").lines().map(str::to_owned).collect()
}

#[test]
fn it_restarts_once_for_each_change_and_never_otherwise() {
    let Some(mut node) = Node::debian() else { return };
    let (open, one, two) = (
        "world_writable: true",
        r#"daemon_config: '{"mtu": 1}'"#,
        r#"daemon_config: '{"mtu": 2}'"#,
    );
    // A slow start shows up a run that ends before the daemon is back, and the limit one that
    // systemd would turn away for restarting too often.
    let slow =
        "[Unit]\nStartLimitBurst=1\nStartLimitIntervalSec=1h\n[Service]\nExecStartPost=sleep 0.5\n";
    node.guest.write("/etc/systemd/system/docker.service.d/slow.conf", slow);
    for (settings, socket_mode, start_count) in [
        (format!("{open}, {one}"), "666", 1),
        (format!("{open}, {one}"), "666", 1),
        (format!("{open}, {two}"), "666", 2),
        (two.to_owned(), "660", 3),
        (two.to_owned(), "660", 3),
        (format!("{open}, {one}"), "666", 4),
        (String::new(), "660", 5),
    ] {
        node.run(&spec(&settings)).success();
        node.sh("systemctl is-active docker");
        assert_eq!(node.sh("stat -c %a /run/docker.sock"), socket_mode, "{settings}");
        assert_eq!(starts(&mut node).len(), start_count, "{settings}");
    }
    assert_eq!(starts(&mut node)[3..], [r#"{"mtu": 1}"#, "default"]);

    node.run(&spec(open)).success();
    node.run("").success();
    assert_eq!(node.sh("stat -c %a /run/docker.sock; systemctl is-active docker"), "660\nactive");
}

#[test]
fn a_restart_that_is_owed_survives_a_kill() {
    let Some(mut node) = Node::debian() else { return };
    node.run(&spec("")).success();
    node.guest.write("/usr/local/sbin/systemctl", "#!/bin/sh\nrm $0; pkill -KILL -f bootpack/bin/");
    node.sh("chmod +x /usr/local/sbin/systemctl");
    let changed = spec("daemon_config: '{}'");
    assert_ne!(node.run(&changed).code, Some(0));
    assert_eq!(node.sh("cat /etc/docker/daemon.json"), "{}");
    assert_eq!(starts(&mut node), ["default"]);
    node.run(&changed).success();
    assert_eq!(starts(&mut node), ["default", "{}"]);
}

#[test]
fn a_daemon_that_does_not_start_fails_the_run_with_its_last_words() {
    let Some(mut node) = Node::debian() else { return };
    let fault = "[Service]\nExecStartPre=sh -c 'echo no bridge; sleep 1; exit 1'\n";
    node.guest.write("/etc/systemd/system/docker.service.d/fault.conf", fault);
    node.run(&spec("")).failure().says("cannot start docker.service").says("no bridge");
}

#[test]
fn a_unit_ordered_after_the_boot_does_not_hang_the_startup_script() {
    let Some(mut node) = Node::debian() else { return };
    let late = "[Unit]\nAfter=multi-user.target\n";
    node.guest.write("/etc/systemd/system/docker.service.d/late.conf", late);
    node.guest.write("/root/stub.sh", node.publish(&spec("")));
    let startup = "[Service]\nType=oneshot\nExecStart=bash /root/stub.sh\n\
                   [Install]\nWantedBy=multi-user.target\n";
    node.guest.write("/etc/systemd/system/startup.service", startup);
    node.sh("systemctl enable startup");
    node.guest.reboot();
    node.guest.wait_for_console(&["will start after this script"]);
    node.sh("bootpack-vm status; systemctl is-active docker");
}

#[test]
fn ubuntu_and_el_10_have_their_own_repositories() {
    let ubuntu = || {
        let release = "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=24.04\nVERSION_CODENAME=noble\n";
        Node::prepared(|guest| guest.write("/usr/lib/os-release", release))
    };
    for (start, docker, agent) in [
        (ubuntu as fn() -> _, "/ubuntu/dists/noble/pool/", "agent-noble-all/pool/"),
        (
            || Node::el("rocky", "10.0"),
            "/rhel/10/x86_64/stable/docker-ce",
            "el10-x86_64-all/google",
        ),
    ] {
        let Some(mut node) = start() else { return };
        node.run(&format!("{}\ninstall_cloud_ops_agent: true", spec(""))).success();
        let requests = node.requests().join("\n");
        assert!(requests.contains(docker) && requests.contains(agent), "{requests}");
    }
}

#[test]
fn debians_own_docker_is_kept_and_judges_a_new_configuration() {
    let Some(mut node) = Node::debian() else { return };
    // Only the program is real: a daemon would need more of the kernel than a container gets.
    node.sh("cd /tmp; apt-get update; apt-get download docker.io
             dpkg --fsys-tarfile docker.io*.deb | tar -xC / ./usr/sbin/dockerd");
    let unit = "[Service]\nExecStart=sleep infinity\n";
    node.guest.write("/usr/lib/systemd/system/docker.service", unit);
    node.run(&spec(r#"daemon_config: '{"mtu": 1460}'"#)).success();
    assert_eq!(node.steps_that_acted()[0], "docker.daemon-config");
    node.run(&spec(r#"daemon_config: '{"mut": 1460}'"#))
        .failure()
        .says("don't match any configuration option: mut");
    assert_eq!(node.sh("cat /etc/docker/daemon.json"), r#"{"mtu": 1460}"#);
}

#[test]
fn it_stays_down_when_the_mount_of_its_data_root_fails() {
    let Some(mut node) = Node::debian() else { return };
    let fault = "[Service]\nExecStart=\nExecStart=false\n";
    for (data_root, state) in [("/mnt/ssd-2", "active"), ("/mnt/ssd/docker", "inactive")] {
        let docker = spec(&format!(r#"daemon_config: '{{"data-root": "{data_root}"}}'"#));
        node.run(&format!("{docker}\nlocal_ssd_filesystem: {{mountpoint: /mnt/ssd}}")).success();
        node.guest.write("/etc/systemd/system/mount-localssd-raid.service.d/fault.conf", fault);
        node.guest.reboot();
        assert_eq!(node.sh("systemctl show -P ActiveState docker"), state, "{data_root}");
        node.sh("rm -r /etc/systemd/system/mount-localssd-raid.service.d; systemctl daemon-reload");
    }
}
