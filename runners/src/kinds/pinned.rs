//! The step whose files the author downloaded. They are blobs like any other, so this only passes
//! the work on.

use anyhow::Result;
use bootpack_bundle::Pinned;

use super::{Applied, Check, StepKind, UndoRecord, Undone};
use crate::StepContext;

impl StepKind for Pinned {
    type UndoRecord = Box<UndoRecord>;

    fn check(&self, step: &StepContext) -> Result<Check> {
        super::check(&self.action, step)
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        super::apply(&self.action, step)
    }

    fn undo_records(&self) -> Vec<Self::UndoRecord> {
        super::undo_records(&self.action).into_iter().map(Box::new).collect()
    }

    fn undo(record: &Self::UndoRecord, step: &StepContext) -> Result<Undone> {
        super::undo(record, step)
    }
}
