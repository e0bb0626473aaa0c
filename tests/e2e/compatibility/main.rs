//! Today's programs beside the real ones of earlier releases, which `tests/setup/earlier-releases.sh` builds.

mod interface;
mod second_release;
mod stored;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Author, Machine, author, tools};

/// Each script notes its name in `/ran`. Between them, the runners and the option leave a journal,
/// a ledger and, when baked, a receipt.
const SPEC: &str = r#"
project_id: demo
deployment_name: hpc
gcs_bucket_path: gs://site
set_ofi_cloud_rdma_tunables: true
runners:
- {type: shell, destination: image.sh, stage: image, content: "echo image >>/ran"}
- {type: shell, destination: once.sh, run: once, content: "echo once >>/ran", args: a b, env: {A: b}}
- {type: data, destination: /etc/placed, content: placed, mode: "0640"}
- {type: data, destination: /opt/tree, source: tree}
- {type: shell, destination: always.sh, content: "echo always >>/ran"}
"#;

/// One cloud, and an author for each release.
struct Site {
    cloud: Cloud,
    old: Author,
    new: Author,
}

impl Site {
    fn new() -> Option<Self> {
        Self::of(tools::FIRST_RELEASE)
    }

    fn of(release: (&str, &str)) -> Option<Self> {
        let program = tools::earlier_release(release, "debug")?;
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let old = Author::new(program).with_env(cloud.author_env()).with_built_in_vm();
        let new = author!(cloud.author_env());
        for author in [&old, &new] {
            author.write("tree/text", "text");
            author.write("tree/folder/binary", [0, 1, 2]);
        }
        Some(Self { cloud, old, new })
    }

    fn machine(&self) -> Machine {
        Machine::start(self.cloud.vm_env())
    }
}
