use anyhow::{Result, bail};

use super::{Applied, Check, StepKind, Undone};
use crate::StepContext;

impl StepKind for bootpack_bundle::PackedTree {
    type UndoRecord = ();

    fn check(&self, _: &StepContext) -> Result<Check> {
        bail!("this bootpack-vm cannot run this kind of step")
    }

    fn apply(&self, _: &StepContext) -> Result<Applied> {
        bail!("this bootpack-vm cannot run this kind of step")
    }

    fn undo_records(&self) -> Vec<()> {
        Vec::new()
    }

    fn undo((): &(), _: &StepContext) -> Result<Undone> {
        Ok(Undone::NothingToDo)
    }
}
