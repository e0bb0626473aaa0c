//! The throw-away machine of `bootpack try`.
//!
//! It keeps a spec's mistakes off the author's machine. It shares that machine's kernel, so it is
//! no defence against a bundle written to escape.

#[cfg(target_os = "linux")]
mod linux;

use std::collections::BTreeMap;
use std::path::PathBuf;

use bootpack_bundle::report::{Report, State};
#[cfg(target_os = "linux")]
pub use linux::{StageArgs, boot, run_stage};
use serde::{Deserialize, Serialize};

/// Where the sandbox sees the trial's folder, read-only.
pub const FOLDER: &str = "/.bootpack-try";
/// The names of the stubs in that folder.
pub const STUB: &str = "stub.sh";
pub const EARLIER_STUB: &str = "earlier-stub.sh";
/// What a trial that records leaves in that folder, if its run has succeeded.
pub const RECORDING: &str = "recording.tar";

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Booted(Boot),
    /// Nothing ran.
    Unavailable(Unavailable),
    /// Nothing ran, for this reason.
    BadImage(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unavailable {
    pub reason: String,
    pub help: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Boot {
    pub stub_succeeded: bool,
    /// Whether the earlier stub failed, so that the rest is about that one.
    pub is_of_earlier: bool,
    pub reboots: usize,
    /// None when `bootpack-vm` never got far enough to say.
    pub status: Option<Status>,
    pub changes: Vec<FileChange>,
    /// Whether the sandbox's root was an ordinary user in a user namespace.
    pub unprivileged: bool,
}

/// What `bootpack-vm status --json` printed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub runs: Vec<Report>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileChange {
    /// The path of a folder ends with a slash.
    pub path: String,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    pub folder: PathBuf,
    pub network: bool,
    /// The root to use in place of this machine's.
    pub image: Option<PathBuf>,
    pub systemd: bool,
    /// Whether [`EARLIER_STUB`] boots first, so that [`STUB`] is an update.
    pub has_earlier: bool,
    pub shell: bool,
    pub records: bool,
    /// By attribute, or by path below `computeMetadata/v1`.
    pub metadata: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
}

#[cfg(not(target_os = "linux"))]
pub fn boot(_: &Trial) -> anyhow::Result<Outcome> {
    Ok(Outcome::Unavailable(Unavailable {
        reason: "the sandbox is made of Linux namespaces".to_owned(),
        help: "run bootpack try in a Linux VM, or in a container started with --privileged"
            .to_owned(),
    }))
}
