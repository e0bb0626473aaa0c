//! Steps: the one unit that plans, audits, the engine and the journal all speak of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Action, Condition, Digest, Origin, Task, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// `runner:DESTINATION`, `runner:PLAYBOOK#TASK`, or `OPTION.PART` for a built-in option.
    pub id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// The ids of the earlier steps whose change is a change of this one, with their fingerprints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: BTreeMap<String, Digest>,
    /// Where its downloaded files came from. This is no part of its fingerprint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origins: Vec<Origin>,
    /// The action is a playbook whose tasks are the steps before this one, so it is never run.
    /// This is no part of the fingerprint: compiling a playbook reruns nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_compiled: bool,
    /// Counts in place of the action's own, where credentials are starred out of a compiled playbook,
    /// and where a task's tree is compressed otherwise than when fingerprints were frozen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint_as_written: Option<Digest>,
    pub action: Action,
}

/// When a step runs and what follows it. None of this is part of its fingerprint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(skip_serializing_if = "is_default")]
    pub run: RunPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: StepStage,
    /// Reboot after the step succeeds. Implies [`RunPolicy::Once`].
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: bool,
    /// For each attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<u64>,
    /// Attempts after the first.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunPolicy {
    #[default]
    Always,
    Once,
    /// A script with a bare name that only looks, and fails if the machine is not fit for work.
    Check,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStage {
    #[default]
    Any,
    /// Baked into an image, and run once at boot only where the image lacks it.
    Image,
    /// Never part of a bake.
    Boot,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Stop,
    Continue,
}

impl Step {
    /// What the ids of the author's own runners start with.
    pub const RUNNER_PREFIX: &str = crate::task::RUNNER_PREFIX;

    pub fn new(id: impl Into<String>, action: Action) -> Self {
        Self {
            id: id.into(),
            when: Condition::default(),
            policy: Policy::default(),
            watched: BTreeMap::new(),
            origins: Vec::new(),
            is_compiled: false,
            fingerprint_as_written: None,
            action,
        }
    }

    /// Whether the author wrote it, as a runner or as a task of one.
    pub fn is_runner(&self) -> bool {
        self.id.starts_with(Self::RUNNER_PREFIX)
    }

    /// The id of the playbook's step for a task, and the step's own id otherwise.
    pub fn owner(&self) -> String {
        self.action.task().map_or_else(|| self.id.clone(), Task::playbook_step)
    }

    pub fn is_check(&self) -> bool {
        self.policy.run == RunPolicy::Check
    }

    pub fn runs_once(&self) -> bool {
        let Policy { run, reboot, stage, .. } = self.policy;
        run == RunPolicy::Once || reboot || stage == StepStage::Image
    }
}
