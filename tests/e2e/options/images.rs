//! What the options leave out of an image.

use crate::Node;

#[test]
fn a_bake_leaves_no_docker_identity_and_a_boot_keeps_its_own() {
    let spec = r#"
docker: {enabled: true, daemon_config: '{"data-root": "/my docker"}'}
runners:
- {type: data, destination: /my docker/engine-id, content: id}
- {type: data, destination: /etc/docker/key.json, content: key}
"#;
    for (stage, kept) in [("image", false), ("boot", true)] {
        let node = Node::new();
        let stub = node.author.publish(spec, &["--store", "store", "--stage", stage]);
        node.machine.boot(&stub).success();
        let files = ["/my docker/engine-id", "/etc/docker/key.json"];
        assert_eq!(files.map(|path| node.machine.exists(path)), [kept; 2], "{stage}");
    }
}
