//! The lines of a journal.

use std::ops::Not;

use bootpack_bundle::report::{Report, State, StepReport};
use bootpack_bundle::{Digest, Location, PublicKey};
use bootpack_runners::{ProcessId, RunName};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::identity::InstanceId;
use crate::purpose::Purpose;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Began(Box<Began>),
    /// The bundle no longer has this step, and the applied state has dropped it.
    Forgotten {
        id: String,
    },
    StepBegan {
        id: String,
        start_ms: u64,
    },
    StepEnded(StepReport),
    Done(Done),
    Ended(Ended),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Began {
    pub name: RunName,
    pub report: Report,
    pub store: Location,
    pub signer: PublicKey,
    pub executor: ProcessId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// False for a run of the first release, which had only the journal.
    #[serde(default)]
    pub keeps_applied_state: bool,
    /// False for a run of the first two releases, which had other records of what to undo.
    #[serde(default)]
    pub keeps_claims: bool,
    /// `None` for a run of a release that had no `update`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
}

/// The step that started a nested run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub run: RunName,
    pub step: String,
    pub outermost_run: RunName,
}

/// A `once` step has finished. A damaged applied state is rebuilt from these lines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {
    pub instance_id: InstanceId,
    pub id: String,
    pub fingerprint: Digest,
    #[serde(default)]
    pub rebooted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub state: State,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_code: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_tail: Vec<String>,
    /// A signal ended the run, as one does at a shutdown.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub stopped: bool,
}

impl Ended {
    pub fn new(state: State, duration_ms: u64) -> Self {
        Self {
            state,
            duration_ms,
            step: None,
            error: None,
            error_code: None,
            log_tail: Vec::new(),
            stopped: false,
        }
    }

    pub fn failed(failure: Failure, duration_ms: u64) -> Self {
        let Failure { code, message, step, log_tail } = failure;
        let (error, error_code) = (Some(message), Some(code.name.to_owned()));
        Self { step, error, error_code, log_tail, ..Self::new(State::Failed, duration_ms) }
    }
}
