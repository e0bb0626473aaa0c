//! The two kinds of monitoring agent never mix.

use crate::Node;

const OPS: &str = "install_cloud_ops_agent: true";
const LEGACY: &str = "install_stackdriver_agent: true";

#[test]
fn what_is_installed_is_left_and_a_mixture_or_half_a_pair_is_an_error() {
    let (debian, rocky) = (Node::debian as fn() -> _, || Node::el("rocky", "8.10"));
    for (start, remove) in [(debian, "dpkg --purge"), (rocky, "rpm --erase")] {
        let Some(mut node) = start() else { return };
        node.run(LEGACY).success();
        let services = "systemctl show -P ActiveState stackdriver-agent google-fluentd | xargs";
        assert_eq!(node.sh(services), "active active");
        node.sh("systemctl stop google-fluentd");
        node.run(LEGACY).success();
        assert_eq!(node.steps_that_acted(), [""; 0]);
        assert_eq!(node.sh(services), "active inactive");

        node.run(OPS).failure().says("cannot run beside the legacy agents");
        node.sh(&format!("{remove} google-fluentd"));
        node.run(LEGACY).failure().says("only one of stackdriver-agent and google-fluentd");
        node.run(OPS).failure().says("cannot run beside the legacy agents");
        node.sh(&format!("{remove} stackdriver-agent"));
        node.run(OPS).success();
        node.run(LEGACY).failure().says("cannot run beside the Ops Agent");
    }
}
