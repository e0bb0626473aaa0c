//! The step that says that `prune_removed` is set. The engine does the undoing, before any step.

use anyhow::Result;
use bootpack_bundle::Prune;

use super::{Applied, Check, StepKind, Undone};
use crate::StepContext;

impl StepKind for Prune {
    type UndoRecord = ();

    fn check(&self, _: &StepContext) -> Result<Check> {
        Ok(Check::InPlace)
    }

    fn apply(&self, _: &StepContext) -> Result<Applied> {
        Ok(Applied::Unchanged)
    }

    fn undo_records(&self) -> Vec<()> {
        Vec::new()
    }

    fn undo((): &(), _: &StepContext) -> Result<Undone> {
        Ok(Undone::NothingToDo)
    }
}
