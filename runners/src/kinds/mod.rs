//! The kinds of step. Each is one file here, which implements [`StepKind`] for the manifest's type
//! of the same name. The list of them is [`bootpack_bundle::with_step_kinds`].

use anyhow::Result;
use bootpack_bundle::Action;
use serde::{Deserialize, Serialize};

use crate::step::context::StepContext;
pub use crate::step::step_kind::{Applied, Check, StepKind};
pub use crate::step::undone::Undone;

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

declare_kinds! {
    File in file, Tree in tree, Script in script, Packages in packages, Config in config, Units in units,
    Ensure in ensure, LocalSsd in local_ssd, PackedTree in packed_tree, Absent in absent, Task in task,
}

impl UndoRecord {
    pub fn is_of_script(&self) -> bool {
        matches!(self, Self::Script(_))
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
