//! A user's generated key opens another node's sshd.

use std::process::Command;

use bootpack_tests::Finished;
use bootpack_tests::rig::{Container, Guest};

use crate::Node;

#[test]
fn a_user_logs_in_to_another_node_that_shares_their_home() {
    let Some(mut node) = Node::debian() else { return };
    let mut other = Container::new(&node.rig);
    node.sh("useradd --create-home --uid 2000 --shell /bin/bash pat");
    let (home, shared) = (node.guest.path("/home"), other.path("/home"));
    Finished::of(Command::new("mount").arg("--bind").args([home, shared])).success();
    other.boot();
    other.sh("useradd --uid 2000 pat; touch /is-the-other; systemctl start ssh");

    let log_in = "su - pat -c 'ssh -o BatchMode=yes node-2 ls /is-the-other'";
    node.sh("echo 127.0.0.1 node-2 >>/etc/hosts");
    node.guest.run(log_in).exits(255).says("Host key verification failed");
    node.run("configure_ssh_host_patterns: ['node-*']").success();
    assert_eq!(node.sh(log_in), "/is-the-other");
}
