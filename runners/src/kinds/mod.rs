//! The kinds of step. Each is one file here, which implements [`StepKind`] for the manifest's type
//! of the same name. The list of them is [`bootpack_bundle::with_step_kinds`].

use anyhow::Result;
use bootpack_bundle::Action;
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::context::StepContext;
pub use crate::undone::Undone;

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

/// Declares each kind's module, and leads from each variant of [`Action`] to its [`StepKind`].
macro_rules! declare_kinds {
    ($($kind:ident in $file:ident,)*) => {
        $(mod $file;)*

        /// The applied state stores these, so a variant's name and form must stay as they are.
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum UndoRecord {
            $($kind(<bootpack_bundle::$kind as StepKind>::UndoRecord)),*
        }

        pub fn check(action: &Action, step: &StepContext) -> Result<Check> {
            match action {
                $(Action::$kind(kind) => kind.check(step)),*
            }
        }

        pub fn apply(action: &Action, step: &StepContext) -> Result<Applied> {
            match action {
                $(Action::$kind(kind) => kind.apply(step)),*
            }
        }

        pub fn undo_records(action: &Action) -> Vec<UndoRecord> {
            match action {
                $(Action::$kind(kind) => kind.undo_records().into_iter().map(UndoRecord::$kind).collect()),*
            }
        }

        pub fn undo(record: &UndoRecord, step: &StepContext) -> Result<Undone> {
            match record {
                $(UndoRecord::$kind(record) => bootpack_bundle::$kind::undo(record, step)),*
            }
        }
    };
}

bootpack_bundle::with_step_kinds!(declare_kinds);

impl UndoRecord {
    pub fn is_of_script(&self) -> bool {
        match self {
            Self::Watching(inner) | Self::Pinned(inner) => inner.is_of_script(),
            other => matches!(other, Self::Script(_) | Self::ScriptAs(_)),
        }
    }
}

/// Puts a runner's file or folder in place, and runs nothing.
pub fn write_only(action: &Action, step: &StepContext) -> Result<()> {
    if let Some(script) = action.script() {
        return script::write(script, step).map(drop);
    }
    apply(action, step).map(drop)
}

/// What the ledger holds for this run, in the order in which it can be undone.
pub fn recorded_in_ledger(step: &StepContext) -> Result<Vec<UndoRecord>> {
    let entries = crate::ledger::Ledger::read_or_set_aside(step)?;
    // A unit is disabled while its file is still there to say how.
    let units = entries.units.into_iter().filter(|(_, holders)| holders.contains(step.run));
    let files = entries.files.into_iter().rev().filter(|file| file.holders.contains(step.run));
    let files = files.map(|file| UndoRecord::Config((file.path, file.scope)));
    Ok(units.map(|(name, _)| UndoRecord::Units(name)).chain(files).collect())
}
