//! Changing an option applies it, and unsetting it undoes what that bundle key did.

use crate::Node;

const EVERY_FILE_OPTION: &str = r#"
http_proxy: http://proxy.test:3128
set_ofi_cloud_rdma_tunables: true
managed_lustre: {enabled: true, port: 6988}
configure_ssh_host_patterns: ["node-*"]
docker: {enabled: true, daemon_config: '{"debug": true}'}
enable_gpu_network_wait_online: true
compute_endpoint_version: beta
"#;
const SNAPSHOT: &str = "
    cd /; folders='etc/apt etc/profile.d etc/pip.conf etc/ssh etc/docker etc/systemd/system usr/local/bin/gcloud'
    find $folders ! -type d -printf '%p %m %u %l\\n' -type f -exec md5sum {} + | sort";

#[test]
fn unsetting_everything_restores_the_machines_own_files() {
    let node = Node::new();
    node.machine
        .write("/etc/pip.conf", "[global]\nproxy = http://theirs:1\n\n[install]\nuser = no\n");
    node.machine.write("/etc/docker/daemon.json", r#"{"mtu": 8896}"#);
    node.machine.write("/opt/sdk/gcloud", "the real one");
    node.sh("chmod 640 /etc/docker/daemon.json; ln -sf /opt/sdk/gcloud /usr/local/bin/gcloud");
    node.sh("mkdir -p /etc/ssh; systemctl enable docker.service");
    node.boot("").success();
    node.sh(&format!("{SNAPSHOT} >/before"));
    let compare = || node.machine.sh(&format!("{SNAPSHOT} | diff /before -"));

    node.boot(EVERY_FILE_OPTION).success();
    compare().failure();
    assert_eq!(node.machine.read("/opt/sdk/gcloud"), "the real one");
    node.boot(EVERY_FILE_OPTION).success();
    assert_eq!(node.steps_that_acted(), [""; 0]);

    node.boot(&EVERY_FILE_OPTION.replace("proxy.test", "other.test")).success();
    assert_eq!(node.steps_that_acted(), ["proxy.profile", "proxy.apt", "proxy.pip"]);
    node.machine.sh("grep -rF proxy.test /etc/pip.conf /etc/apt /etc/profile.d").failure();

    node.boot("").success();
    compare().success();
    assert!(!node.machine.exists("/usr/local/libexec/bootpack/authorize-own-key"));
}

#[test]
fn only_the_bundles_that_set_an_option_can_unset_it() {
    let node = Node::new();
    let is_set = || node.machine.exists("/etc/profile.d/http_proxy.sh");
    let proxy = "http_proxy: http://proxy.test:3128";
    node.boot(&format!("bundle_name: a\n{proxy}")).success();
    node.boot("bundle_name: b").success();
    node.boot("bundle_name: a\nbundle_role: login").success();
    assert!(is_set(), "other bundle keys undid it");
    node.boot(&format!("bundle_name: b\n{proxy}")).success();
    node.boot("bundle_name: a").success();
    assert!(is_set(), "b still wants it");
    node.boot("bundle_name: b").success();
    assert!(!is_set());
}

#[test]
fn a_nested_stub_of_the_same_name_undoes_nothing_of_its_parent() {
    let node = Node::new();
    node.author.write("inner.sh", node.author.publish_to_folder("runners: []"));
    let outer = "
set_ofi_cloud_rdma_tunables: true
runners: [{type: shell, destination: inner.sh, source: inner.sh}]";
    node.machine.boot(&node.author.publish_to_folder(outer)).success();
    assert!(node.machine.exists("/etc/profile.d/set_ofi_cloud_rdma_tunables.sh"));
}

#[test]
fn a_file_that_someone_has_edited_since_is_left() {
    let node = Node::new();
    node.boot("docker: {enabled: true, daemon_config: '{}'}").success();
    node.machine.write("/etc/docker/daemon.json", r#"{"mtu": 8896}"#);
    node.boot("docker: {enabled: true}").success().says("/etc/docker/daemon.json stays");
    assert_eq!(node.machine.read("/etc/docker/daemon.json"), r#"{"mtu": 8896}"#);
}
