//! What is known of one VM.

use std::fmt;

use bootpack_bundle::report::{Report, State};
use serde::{Serialize, Serializer};
use serde_json::json;

/// Ordered from the most urgent to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Failed,
    /// It has no report from this boot and this bundle.
    Silent,
    Rebooting,
    Running,
    Succeeded,
}

impl From<State> for NodeState {
    fn from(state: State) -> Self {
        match state {
            State::NotStarted | State::Running => Self::Running,
            State::Rebooting => Self::Rebooting,
            State::Succeeded => Self::Succeeded,
            State::Failed => Self::Failed,
        }
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Node {
    pub name: String,
    /// Empty for a VM that was named and not found.
    pub zone: String,
    pub state: NodeState,
    /// The likely cause of a silence.
    pub cause: Option<String>,
    #[serde(serialize_with = "with_log_tail")]
    pub report: Option<Report>,
    /// It is stopped or gone, so waiting would not help.
    #[serde(skip)]
    pub is_down: bool,
}

/// A failed report keeps its `log_tail` field for scripts that read it, even when it is empty.
fn with_log_tail<S: Serializer>(report: &Option<Report>, output: S) -> Result<S::Ok, S::Error> {
    let mut value = json!(report);
    if let Some(failed) = report.as_ref().filter(|report| report.state == State::Failed) {
        value["log_tail"] = json!(failed.log_tail);
    }
    value.serialize(output)
}

impl Node {
    pub fn is_settled(&self) -> bool {
        self.is_down || matches!(self.state, NodeState::Succeeded | NodeState::Failed)
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// The step that is running or that failed.
    pub fn step(&self) -> Option<&str> {
        self.report()?.step.as_deref()
    }
}

/// "0.4 s", "3 min 20 s".
pub(super) fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0..60 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
