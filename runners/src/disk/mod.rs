//! Changing files as root: atomically, durably, and without following other users' links.

mod accounts;
mod compare;
mod draft;
mod folder;
mod place;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::{Attributes, Mode};

pub use compare::holds_blob;
pub(crate) use folder::Folder;
pub(crate) use place::{Batch, Metadata, Source, place_link};

use crate::Change;

pub const FILE_MODE: Mode = Mode::new(0o644);

/// Makes an absolute `path` hold `bytes`, creating its parents, and writes nothing if it does.
/// Unset attributes are kept from an existing file; a new one is root's, with mode 0644.
/// A symbolic link at `path` is replaced, not followed.
pub fn write_bytes(path: &Path, bytes: &[u8], attributes: &Attributes) -> Result<Change> {
    write(path, Source::Bytes(bytes), &Metadata::resolve(attributes, FILE_MODE)?)
}

/// Makes sure that a folder and its parents exist. Unset attributes are kept, or root's and 0755.
pub fn create_folder(path: &Path, attributes: &Attributes) -> Result<Change> {
    let create = || {
        let folder = Folder::create(path)?;
        let metadata = Metadata::resolve(attributes, folder::MODE)?;
        anyhow::Ok(folder.creation() | folder.set_metadata(&metadata)?)
    };
    create().with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Makes `path` a symbolic link to `target`, replacing any file or link there.
pub fn write_link(path: &Path, target: &Path) -> Result<Change> {
    let metadata = Metadata::resolve(&Attributes::default(), FILE_MODE)?;
    in_parent(path, |folder, name| place_link(folder, name, target, &metadata))
}

/// Removes a file or link if it is there.
pub fn remove_file(path: &Path) -> Result<Change> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
        return Ok(Change::Unchanged);
    }
    in_parent(path, |folder, name| folder.remove(name).map(|()| Change::Changed))
}

pub(crate) fn write(path: &Path, source: Source, metadata: &Metadata) -> Result<Change> {
    in_parent(path, |folder, name| {
        let mut batch = Batch::new(folder);
        let change = batch.add(name, source, *metadata)?;
        batch.commit().map(|()| change)
    })
}

fn in_parent(path: &Path, act: impl FnOnce(&Folder, &OsStr) -> Result<Change>) -> Result<Change> {
    let attempt = || {
        let (parent, name) = path.parent().zip(path.file_name()).context("it names no file")?;
        let folder = Folder::create(parent)?;
        let change = act(&folder, name)?;
        if change == Change::Changed {
            folder.sync()?;
        }
        anyhow::Ok(change)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
