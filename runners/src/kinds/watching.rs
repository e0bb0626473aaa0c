//! The step that watches earlier ones. The engine decides when it runs; this only passes the work on.

use anyhow::Result;
use bootpack_bundle::Watching;

use super::{Applied, Check, StepKind, UndoRecord, Undone};
use crate::StepContext;

impl StepKind for Watching {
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
