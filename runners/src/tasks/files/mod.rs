//! Carries out the modules for files.

use anyhow::Result;
use bootpack_bundle::task::FileOperation;

use crate::StepContext;
use crate::kinds::{Applied, Check, StepKind, Undone};

impl StepKind for FileOperation {
    type UndoRecord = ();

    fn check(&self, _: &StepContext) -> Result<Check> {
        match *self {}
    }

    fn apply(&self, _: &StepContext) -> Result<Applied> {
        match *self {}
    }

    fn undo_records(&self) -> Vec<()> {
        match *self {}
    }

    fn undo((): &(), _: &StepContext) -> Result<Undone> {
        Ok(Undone::NothingToDo)
    }
}
