//! The step that removes a file or link.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Absent, ensure_with};

use super::{Applied, Check, StepKind, Undone};
use crate::codes::FILE_NOT_WRITTEN;
use crate::originals::{self, Edit, Held};
use crate::{StepContext, disk};

impl StepKind for Absent {
    /// Only [`originals`] keeps what was removed.
    type UndoRecord = ();

    fn check(&self, _: &StepContext) -> Result<Check> {
        let path = &self.destination;
        match Path::new(path.as_str()).symlink_metadata() {
            Ok(_) => Ok(Check::Differs(format!("{path} exists"))),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Check::InPlace),
            Err(error) => {
                Err(error).with_code(FILE_NOT_WRITTEN, || format!("cannot look at {path}"))
            }
        }
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let path = Path::new(self.destination.as_str());
        ensure_with!(
            !path.symlink_metadata().is_ok_and(|found| found.is_dir()),
            FILE_NOT_WRITTEN,
            "{} is a folder, and `state: absent` removes only a file or a link",
            path.display()
        );
        originals::keep(step, path, Edit::Replace(Held::Absent))?;
        Ok(disk::remove_file(path)?.into())
    }

    fn undo_records(&self) -> Vec<()> {
        Vec::new()
    }

    fn undo((): &(), _: &StepContext) -> Result<Undone> {
        Ok(Undone::NothingToDo)
    }
}
