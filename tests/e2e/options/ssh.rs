//! The client configuration, and the key that a first login makes.

use bootpack_tests::tools;

use crate::Node;

const SPEC: &str = "configure_ssh_host_patterns: ['node-* !node-0', '10.0.*']";
const LOG_IN: &str = "runuser -u pat -- sh /etc/profile.d/bootpack-ssh-key.sh";
const KEYS: &str = "/home/pat/.ssh/authorized_keys";

fn node_with_user() -> Option<Node> {
    tools::find("ssh-keygen")?;
    let node = Node::new();
    node.sh("useradd --create-home pat");
    Some(node)
}

fn public_key(node: &Node) -> String {
    node.sh("ssh-keygen -y -f /home/pat/.ssh/id_ed25519")
}

#[test]
fn only_matching_hosts_go_unchecked() {
    let Some(node) = node_with_user() else { return };
    node.boot(SPEC).success();
    node.boot("bundle_name: other\nconfigure_ssh_host_patterns: [gpu]").success();
    let checking = ["node-7", "10.0.3.4", "gpu", "node-0", "example.test"]
        .map(|host| node.sh(&format!("ssh -G {host} | sed -n 's/^stricthostkeychecking //p'")));
    assert_eq!(checking, ["false", "false", "false", "ask", "ask"]);
}

#[test]
fn simultaneous_first_logins_agree_on_one_key_and_keep_the_others() {
    for has_locks in [true, false] {
        let Some(node) = node_with_user() else { return };
        node.boot(SPEC).success();
        if !has_locks {
            node.add_program("/usr/local/bin/flock", "#!/bin/sh\nexit 1");
        }
        node.machine.write(KEYS, "ssh-rsa AAAA no-final-newline");
        node.sh("chown -R pat: /home/pat");
        let said = node.sh(&format!("for _ in {{1..12}}; do {LOG_IN} 2>&1 & done; wait"));
        assert_eq!(said, "");

        let public = public_key(&node);
        assert_eq!(node.sh("cat /home/pat/.ssh/id_ed25519.pub"), public);
        let filter = if has_locks { "cat" } else { "grep . | uniq" };
        let authorized = node.sh(&format!("<{KEYS} {filter}"));
        assert_eq!(authorized, format!("ssh-rsa AAAA no-final-newline\n{public}"));
        assert_eq!(node.machine.mode("/home/pat/.ssh/id_ed25519"), 0o600);
    }
}

#[test]
fn a_users_own_key_is_kept_and_authorized_only_once() {
    let Some(node) = node_with_user() else { return };
    node.boot(SPEC).success();
    node.sh("runuser -u pat -- ssh-keygen -q -t ed25519 -N secret -f /home/pat/.ssh/id_ed25519");
    let pair = || node.sh("cat /home/pat/.ssh/id_ed25519*");
    let before = pair();
    node.sh(LOG_IN);
    assert_eq!(pair(), before);
    assert_eq!(node.machine.read(KEYS), node.machine.read("/home/pat/.ssh/id_ed25519.pub"));
    node.sh(&format!(": >{KEYS}; {LOG_IN}"));
    assert_eq!(node.machine.read(KEYS), "", "a key that its owner took out came back");
}

#[test]
fn a_login_during_a_bake_leaves_no_key_in_the_image() {
    let Some(mut node) = node_with_user() else { return };
    node.boot(&format!("{SPEC}\nbundle_stage: image")).success();
    node.sh(LOG_IN);
    assert!(!node.machine.exists("/home/pat/.ssh"));
    node.machine.reboot();
    node.sh(LOG_IN);
    assert_eq!(node.sh(&format!("cat {KEYS}")), public_key(&node));
}
