//! One node's part in a rollout.

use std::time::Instant;

use bootpack_bundle::Digest;
use bootpack_bundle::stub::Stub;
use serde::Serialize;

use super::visit::NodeError;

/// Ordered as the table shows them, from the most urgent to the least.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Failed,
    Updating,
    Rebooting,
    /// It is held, and its jobs have not ended.
    Waiting,
    #[default]
    Pending,
    Skipped,
    PoweredDown,
    Updated,
    /// It ran the bundle already.
    Unchanged,
    /// An earlier rollout of the same bundle updated it, and did not finish.
    UpdatedEarlier,
}

#[derive(Debug, Default, Serialize)]
pub struct Node {
    pub name: String,
    pub state: State,
    /// `DEPLOYMENT/NAME[@ROLE]` of its stub, once the node has been asked what it runs.
    pub bundle: Option<String>,
    pub digest: Option<Digest>,
    /// Counted from 1. A canary has a wave to itself.
    pub wave: Option<usize>,
    pub canary: bool,
    /// Why it is skipped, or counts as powered down while it is up.
    pub reason: Option<String>,
    pub error: Option<NodeError>,
    /// Whether this rollout has drained it.
    pub drained: bool,
    /// The step that needs a reboot.
    pub reboot_owed: Option<String>,
    /// How often this rollout has rebooted it.
    pub reboots: u32,
    /// The step that asked for each of those reboots.
    #[serde(skip)]
    pub rebooted_for: Vec<String>,
    /// As the node last gave it.
    #[serde(skip)]
    pub boot_id: String,
    /// Its place among the stubs.
    #[serde(skip)]
    pub stub: Option<usize>,
    /// Until then, each look at Slurm decides its state afresh.
    #[serde(skip)]
    pub is_settled: bool,
    #[serde(skip)]
    pub unheard_since: Option<Instant>,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Updating => "updating",
            Self::Rebooting => "rebooting",
            Self::Waiting => "waiting",
            Self::Pending => "pending",
            Self::Skipped => "skipped",
            Self::PoweredDown => "powered down",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::UpdatedEarlier => "updated earlier",
        }
    }

    pub fn has_bundle(self) -> bool {
        matches!(self, Self::Updated | Self::Unchanged | Self::UpdatedEarlier)
    }

    pub fn is_due(self) -> bool {
        matches!(self, Self::Pending | Self::Waiting)
    }
}

impl Node {
    pub fn assign(&mut self, stubs: &[Stub], place: usize) {
        self.stub = Some(place);
        self.bundle = Some(stubs[place].bundle().to_owned());
        self.digest = Some(stubs[place].pins.manifest);
    }

    pub fn settle(&mut self, state: State) {
        (self.state, self.is_settled) = (state, true);
    }

    /// What the table says beside its state.
    pub fn detail(&self) -> String {
        match (&self.error, &self.reason, &self.reboot_owed) {
            (Some(error), ..) => error.message.clone(),
            (_, Some(reason), _) => reason.clone(),
            (_, _, Some(step)) => format!("a reboot is owed, for {step}"),
            _ if self.state == State::Waiting => "for its jobs to end".to_owned(),
            _ if self.canary => "as the canary".to_owned(),
            _ => self.wave.map(|wave| format!("in wave {wave}")).unwrap_or_default(),
        }
    }
}
