//! The step that ends a compiled playbook. The tasks before it have done all the work.

use anyhow::Result;
use bootpack_bundle::Playbook;

use super::{Applied, Check, StepKind, Undone};
use crate::StepContext;

impl StepKind for Playbook {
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
