//! Which nodes an unfinished rollout has updated, so that the next need not wait for their jobs.

use std::fs;
use std::path::{Path, PathBuf};

use bootpack_bundle::{Digest, path_segment};
use serde::{Deserialize, Serialize};

use crate::{console, files, paths};

/// Slurm works a boot's time out from the node's uptime, so it moves by a second or two.
const SAME_BOOT_SECONDS: u64 = 10;

#[derive(Serialize, Deserialize)]
pub struct UpdatedNode {
    pub digest: Digest,
    /// A cloud node that has been powered down since is another machine under the same name.
    pub booted_at: u64,
    pub reboot_owed: Option<String>,
}

impl UpdatedNode {
    pub fn read(node: &str) -> Option<Self> {
        serde_json::from_slice(&fs::read(path(node)).ok()?).ok()
    }

    pub fn is_of_boot(&self, booted_at: Option<u64>) -> bool {
        booted_at.is_some_and(|time| time.abs_diff(self.booted_at) <= SAME_BOOT_SECONDS)
    }

    /// A record that is lost or torn only means that the node is asked again.
    pub fn write(&self, node: &str) {
        let write = || {
            files::private_folder(paths::ROLLOUT)?;
            anyhow::Ok(fs::write(path(node), serde_json::to_vec(self)?)?)
        };
        if let Err(error) = write() {
            console::warn(format!("cannot note that {node} is updated: {error:#}"));
        }
    }
}

pub fn forget(node: &str) {
    let _ = fs::remove_file(path(node));
}

fn path(node: &str) -> PathBuf {
    Path::new(paths::ROLLOUT).join(path_segment(node))
}
