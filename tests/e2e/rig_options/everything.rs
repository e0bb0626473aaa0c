//! Every option at once: through a proxy, then again, then with no repository.

use bootpack_tests::Mirror;
use bootpack_tests::rig::Guest;

use crate::Node;

const SPEC: &str = r#"
http_proxy: http://pat:s3cret@127.0.0.1:8888
set_ofi_cloud_rdma_tunables: true
install_cloud_ops_agent: true
managed_lustre: {enabled: true, port: 6988}
configure_ssh_host_patterns: ["node-*"]
docker: {enabled: true, world_writable: true, daemon_config: '{"debug": true}'}
compute_endpoint_version: beta
runners:
- type: ansible-local
  destination: acl.yml
  run: once
  content: |
    - hosts: localhost
      gather_facts: false
      tasks:
      - ansible.posix.sysctl: {name: vm.swappiness, value: "7", sysctl_file: /root/set, reload: false}
      - ansible.builtin.copy: {dest: /root/python, content: "{{ lookup('config', 'INTERPRETER_PYTHON') }}"}
"#;
const TINYPROXY: &str =
    "Port 8888\nListen 127.0.0.1\nBasicAuth pat s3cret\nLogFile \"/root/proxy.log\"\n";
/// Any write, even of the same bytes, changes an inode's number or its time.
const FILES: &str = "find /etc /usr/bin /usr/local /var/lib/{dpkg,apt} /var/log/dnf* \
                     -printf '%p %i %C@\\n' 2>/dev/null | sort || true";
const STARTS: &str = "systemctl show -P InvocationID docker.{service,socket} google-cloud-ops-agent
                      journalctl _PID=1 --grep Reloading | wc -l";

fn install_everything_through_the_proxy(mut node: Node, spec: &str, packages: &[&str]) -> Node {
    node.guest.write("/root/proxy.conf", TINYPROXY);
    node.sh("systemd-run tinyproxy -d -c /root/proxy.conf
             until ss -ltn | grep -q :8888; do sleep 0.1; done");
    node.run(spec).success().never_says("s3cret");
    assert_eq!(node.sh("cat /root/set"), "vm.swappiness=7");
    assert_eq!(node.sh("cat /root/python"), "/usr/local/ghpc-venv/bin/python3");
    assert_eq!(node.sh("systemctl is-active docker google-cloud-ops-agent"), "active\nactive");
    node.guest.run("grep -r s3cret /var/log/bootpack").failure();

    let (requests, relayed) = (node.requests(), node.sh("cat /root/proxy.log"));
    for package in packages.iter().chain(&["key.asc", "ansible-8.7.0-py3-none-any.whl"]) {
        assert!(requests.iter().any(|path| path.ends_with(package)), "{package}: {requests:?}");
    }
    let through_proxy = relayed.matches(r#"Established connection to host "127.0.0.2""#).count();
    assert_eq!(through_proxy, requests.len(), "a request went round the proxy");

    let before = (node.sh(FILES), node.sh(STARTS));
    node.run(spec).success();
    assert_eq!(node.steps_that_acted(), [""; 0]);
    assert!((node.sh(FILES), node.sh(STARTS)) == before, "a file was written or a unit restarted");
    assert_eq!(node.requests(), requests);
    node
}

/// An administrator's own command, outside a login shell, has only the tool's configuration.
fn assert_uses_the_proxy(node: &mut Node, command: &str) {
    let requests = "grep -c 'GET http' /root/proxy.log";
    let before = node.sh(requests);
    node.sh(command);
    assert_ne!(node.sh(requests), before, "{command}");
}

#[test]
fn with_apt() {
    let Some(node) = Node::debian() else { return };
    let spec = format!("{SPEC}enable_gpu_network_wait_online: true");
    let packages = ["docker-ce.deb", "google-cloud-ops-agent.deb"];
    let mut node = install_everything_through_the_proxy(node, &spec, &packages);
    let mut indexes = node.requests();
    indexes.retain(|path| path.ends_with("InRelease"));
    assert_eq!(indexes.len(), 3, "each of three indexes is fetched once: {indexes:?}");
    assert_uses_the_proxy(&mut node, "apt-get update");
    let pip =
        "/usr/local/ghpc-venv/bin/pip download --no-deps --dest /tmp --trusted-host 127.0.0.2";
    assert_uses_the_proxy(
        &mut node,
        &format!("{pip} -i http://127.0.0.2:8000/packages/pypi/simple pip"),
    );

    // There is no metadata server here for the GPU wait to ask.
    node.sh("systemctl disable delay-gpu-network");
    node.mirror = None;
    node.guest.reboot();
    node.run(&spec).success();
    assert_eq!(node.steps_that_acted(), ["gpu-network.enable"]);
}

#[test]
fn with_dnf() {
    let Some(mut node) = Node::el("rocky", "8.10") else { return };
    // The Python of Rocky's stand-in packages is Debian's.
    Mirror::serve_debian(&node.guest);
    node.sh("apt-get update && apt-get install --yes python3-venv");
    node.mirror = None;
    node.mirror = Mirror::start(&node.rig);
    let dnf_conf = node.sh("cat /etc/dnf/dnf.conf");
    let packages = ["docker-ce-1-1.noarch.rpm", "python3.12-pip-1-1.noarch.rpm"];
    let mut node = install_everything_through_the_proxy(node, SPEC, &packages);
    assert_uses_the_proxy(&mut node, "dnf --assumeyes --refresh makecache");
    node.run("").success();
    assert_eq!(node.sh("cat /etc/dnf/dnf.conf"), dnf_conf);
}
