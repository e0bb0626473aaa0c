//! How a run went: printed by `bootpack-vm status --json` and put in guest attributes.
//!
//! Unlike a manifest, a report is read leniently, since a fleet mixes versions of bootpack.

use serde::{Deserialize, Serialize};

use crate::{BundleKey, BundleStage, Digest, Location, is_default};

/// The guest-attribute namespace. Each bundle key has one attribute there, holding a [`Report`].
pub const NAMESPACE: &str = "bootpack";

/// The name of a bundle key's guest attribute, in the few characters that those allow.
pub fn attribute_name(key: &BundleKey) -> String {
    format!("run-{}", Digest::of(key.to_string()).short())
}

/// The log in Cloud Logging. Each entry's payload is a [`Report`], with its `log_tail`.
pub const LOG_ID: &str = "bootpack";
/// The label of a log entry that holds [`bundle_label`].
pub const BUNDLE_LABEL: &str = "bundle";
/// The label of a log entry that holds the VM's name.
pub const INSTANCE_LABEL: &str = "instance";

/// `DEPLOYMENT/NAME`, from a name's folder in a store. A VM knows it even without the manifest.
pub fn bundle_label(folder: &Location) -> String {
    let folder = folder.to_string();
    let start = folder.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
    folder[start..].to_owned()
}

/// Everything that `bootpack-vm status --json` prints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Of the machine as a whole, in this boot.
    pub state: State,
    /// In the order they started.
    pub runs: Vec<Report>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    NotStarted,
    Running,
    Rebooting,
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub bundle: BundleKey,
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: BundleStage,
    /// For a nested run, the id of the step that started it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    pub state: State,
    pub instance_id: String,
    pub boot_id: String,
    /// When the kernel started, in milliseconds since the Unix epoch.
    pub booted_at_ms: u64,
    pub started_at_ms: u64,
    pub duration_ms: u64,
    /// The step that is running, or the one that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The last lines of that step's output. Only root on the VM is shown them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log_tail: Vec<String>,
    pub step_count: usize,
    /// The steps reached so far. A guest attribute may hold only some of them.
    #[serde(default)]
    pub steps: Vec<StepReport>,
    /// See [`crate::errors`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub error_code: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepReport {
    pub id: String,
    pub outcome: Outcome,
    /// After the start of the run.
    pub start_ms: u64,
    pub duration_ms: u64,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    /// It ran, or changed something.
    Succeeded,
    /// The machine was already as the step wants it.
    Unchanged,
    Skipped,
    Failed,
    Interrupted,
}
