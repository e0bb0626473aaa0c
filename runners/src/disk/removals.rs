//! Removing files and empty folders, with one sync for each folder that stays.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::change::Change;
use super::folder::Folder;
use crate::codes::FILE_NOT_WRITTEN;

#[derive(Default)]
pub struct Removals {
    unsynced: BTreeSet<PathBuf>,
}

impl Removals {
    /// Removes a file or link if it is there.
    pub fn remove_file(&mut self, path: &Path) -> Result<Change> {
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(Change::Unchanged);
        }
        self.remove(path, UnlinkatFlags::NoRemoveDir)
            .map(|()| Change::Changed)
            .with_code(FILE_NOT_WRITTEN, || format!("cannot write {}", path.display()))
    }

    /// Returns whether it was removed. One that holds anything, or is a mount point, stays.
    pub fn remove_empty_folder(&mut self, path: &Path) -> bool {
        self.remove(path, UnlinkatFlags::RemoveDir).is_ok()
    }

    /// Makes the removals so far outlast a power cut.
    pub fn sync(&mut self) -> Result<()> {
        for path in std::mem::take(&mut self.unsynced) {
            let Ok(folder) = Folder::find(&path) else { continue };
            folder
                .sync()
                .with_code(FILE_NOT_WRITTEN, || format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn remove(&mut self, path: &Path, kind: UnlinkatFlags) -> Result<()> {
        let (parent, name) = path.parent().zip(path.file_name()).context("it names no file")?;
        unlinkat(&Folder::find(parent)?, name, kind).map_err(io::Error::from)?;
        self.unsynced.insert(parent.to_owned());
        Ok(())
    }
}
