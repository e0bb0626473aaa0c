//! The step that runs a script as another user, or from another folder.

use anyhow::Result;
use bootpack_bundle::{Destination, Script, ScriptAs};

use super::{Applied, Check, StepKind, Undone, script};
use crate::StepContext;
use crate::run_as::RunAs;

impl StepKind for ScriptAs {
    type UndoRecord = Destination;

    fn check(&self, step: &StepContext) -> Result<Check> {
        self.script.check(step)
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let run_as = RunAs::find(self.user.as_deref(), self.cwd.as_deref())?;
        script::run_as(&self.script, &run_as, step).map(|()| Applied::Changed)
    }

    fn undo_records(&self) -> Vec<Destination> {
        self.script.undo_records()
    }

    fn undo(destination: &Destination, step: &StepContext) -> Result<Undone> {
        Script::undo(destination, step)
    }
}
