//! What each kind of step, and each operation of a task, has to provide.

use anyhow::Result;

use crate::disk::change::Change;
use crate::step::context::StepContext;
use crate::step::undone::Undone;

pub trait StepKind {
    /// What undoing a step needs to know once its bundle no longer has it.
    type UndoRecord;

    /// Compares the machine with the step, and changes nothing.
    fn check(&self, step: &StepContext) -> Result<Check>;

    /// Makes the machine as the step wants it. It is called when `check` did not find it in place.
    fn apply(&self, step: &StepContext) -> Result<Applied>;

    fn undo_records(&self) -> Vec<Self::UndoRecord>;

    /// Takes back what `apply` did, as far as this kind of step ever does.
    fn undo(record: &Self::UndoRecord, step: &StepContext) -> Result<Undone>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Check {
    InPlace,
    /// Says how.
    Differs(String),
    /// Says why not.
    CannotTell(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Applied {
    Changed,
    Unchanged,
    /// The step has nothing to do on this machine, for this reason.
    Skipped(String),
    /// The change is made, and takes effect after a reboot. The step runs again after that.
    NeedsReboot,
}

impl From<Change> for Applied {
    fn from(change: Change) -> Self {
        match change {
            Change::Changed => Self::Changed,
            Change::Unchanged => Self::Unchanged,
        }
    }
}
