//! Changing files as root: atomically, durably, and without following other users' links.

pub mod accounts;
pub(crate) mod change;
mod compare;
mod draft;
mod folder;
pub mod known;
mod look;
pub(crate) mod marked_block;
mod metadata;
pub mod mounts;
mod place;
mod read;
mod removals;
mod remove;
pub mod selinux;
mod staging;

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Attributes, Blob, Chunk, Mode};
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::libc::{SYNC_FILE_RANGE_WRITE, sync_file_range};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::linkat;

pub(crate) use folder::{Folder, MODE as FOLDER_MODE};
pub use look::{Found, Held, glance, look, other_names};
pub(crate) use metadata::Metadata;
pub use metadata::Rights;
pub(crate) use place::{Batch, Source, file_difference, has_link, is_known_in_place, place_link};
pub use read::{Opened, entries, is_at, read_if_present, read_text};
pub(crate) use removals::Removals;
pub use remove::remove_tree;
pub(crate) use staging::Staging;

use crate::Change;
use crate::codes::FILE_NOT_WRITTEN;

pub const FILE_MODE: Mode = Mode::new(0o644);

pub fn with_mode(bits: u32) -> Attributes {
    Attributes { mode: Some(Mode::new(bits)), ..Attributes::default() }
}

/// Makes an absolute `path` hold `bytes`, creating its parents, and writes nothing if it does.
/// Unset attributes are kept from an existing file; a new one is root's, with mode 0644.
/// A symbolic link at `path` is replaced, not followed.
pub fn write_bytes(path: &Path, bytes: &[u8], attributes: &Attributes) -> Result<Change> {
    write(path, Source::Bytes(bytes), &Metadata::resolve(attributes, FILE_MODE)?)
}

/// Makes sure that a folder and its parents exist. Unset attributes are kept, or root's and 0755.
pub fn create_folder(path: &Path, attributes: &Attributes) -> Result<Change> {
    let create = || {
        let metadata = Metadata::resolve(attributes, folder::MODE)?;
        let folder = Folder::create(path, &metadata)?;
        anyhow::Ok(folder.creation() | folder.set_metadata(&metadata)?)
    };
    create().with_code(FILE_NOT_WRITTEN, || format!("cannot create the folder {}", path.display()))
}

/// Makes `path` a symbolic link to `target`, replacing any file or link there.
pub fn write_link(path: &Path, target: &Path) -> Result<Change> {
    in_parent(path, &Metadata::UNSET, |folder, name| {
        place_link(folder, name, target, &Metadata::UNSET)
    })
}

/// Makes `path` a copy of an open file, with these rights and the file's times and extended attributes.
pub fn write_copy(path: &Path, file: &File, rights: Rights) -> Result<()> {
    let copy = |folder: &Folder, name: &OsStr| place::place_copy(folder, name, file, rights.into());
    in_parent(path, &Metadata::UNSET, copy).map(drop)
}

/// Removes the unfinished files that killed runs have left in a folder.
pub fn remove_abandoned_drafts(folder: &Path) {
    Folder::find(folder).iter().for_each(draft::sweep);
}

/// Returns whether it was removed. One that holds anything, or is a mount point, stays.
pub fn remove_empty_folder(path: &Path) -> bool {
    let mut removals = Removals::default();
    removals.remove_empty_folder(path) && removals.sync().is_ok()
}

/// Makes `path` another name of `file`, replacing any file or link there.
pub(crate) fn write_hard_link(path: &Path, file: &Path) -> Result<Change> {
    in_parent(path, &Metadata::UNSET, |folder, name| {
        let draft = draft::Draft::new(folder);
        linkat(AT_FDCWD, file, folder, draft.name.as_str(), AtFlags::empty())?;
        Ok(draft.commit(name).map(|()| Change::Changed)?)
    })
}

/// Whether any user could have put something with this owner at `path` to mislead us, as in /tmp.
pub(crate) fn could_be_planted(path: &Path, owner: u32) -> bool {
    let folder = path.parent().filter(|_| owner != 0).and_then(|parent| Folder::find(parent).ok());
    folder.is_some_and(|folder| folder.could_be_planted(owner))
}

/// Sets the owner, group and mode of whatever is at `path`. A link is not followed, and has no mode.
pub(crate) fn set_metadata(path: &Path, metadata: &Metadata) -> Result<()> {
    let set = || {
        let (parent, name) = path.parent().zip(path.file_name()).unwrap_or((path, ".".as_ref()));
        metadata.apply_to_entry(&Folder::find(parent)?, name)
    };
    set().with_code(FILE_NOT_WRITTEN, || {
        format!("cannot set the owner or mode of {}", path.display())
    })
}

/// The time is in seconds and nanoseconds since 1970. A link is not followed.
pub(crate) fn set_modified(path: &Path, (seconds, nanos): (i64, u32)) -> Result<()> {
    let (time, flags) = (TimeSpec::new(seconds, nanos.into()), UtimensatFlags::NoFollowSymlink);
    utimensat(AT_FDCWD, path, &TimeSpec::UTIME_OMIT, &time, flags)
        .with_code(FILE_NOT_WRITTEN, || format!("cannot set the time of {}", path.display()))
}

/// Removes a file or link if it is there.
pub fn remove_file(path: &Path) -> Result<Change> {
    let mut removals = Removals::default();
    let change = removals.remove_file(path)?;
    removals.sync().map(|()| change)
}

/// Lets the disk work while the rest of a large file arrives, so that little is left for its sync.
pub fn start_writeback(file: &File, chunk: &Chunk) {
    let offset = chunk.offset.cast_signed();
    let size = chunk.size.cast_signed();
    // SAFETY: the call takes only numbers, and the descriptor is open.
    unsafe { sync_file_range(file.as_raw_fd(), offset, size, SYNC_FILE_RANGE_WRITE) };
}

/// Whether `path` is a file with the blob's bytes.
pub fn has_blob(path: &Path, blob: &Blob) -> bool {
    difference(path, Source::Blob(blob, &|_| Ok(())), &Metadata::UNSET).is_none()
}

/// How the file at `path` differs from what [`write`] would leave, if it does.
pub(crate) fn difference(path: &Path, source: Source, metadata: &Metadata) -> Option<&'static str> {
    let (parent, name) = path.parent().zip(path.file_name())?;
    match Folder::find(parent) {
        Ok(folder) => file_difference(&folder, name, source, metadata),
        Err(_) => Some("is missing"),
    }
}

pub(crate) fn write(path: &Path, source: Source, metadata: &Metadata) -> Result<Change> {
    in_parent(path, metadata, |folder, name| {
        let mut batch = Batch::new(folder);
        let change = batch.add(name, source, *metadata)?;
        batch.commit().map(|()| change)
    })
}

/// Parents that have to be made get the owner and group of `metadata`.
fn in_parent(
    path: &Path,
    metadata: &Metadata,
    act: impl FnOnce(&Folder, &OsStr) -> Result<Change>,
) -> Result<Change> {
    let attempt = || {
        let (parent, name) = path.parent().zip(path.file_name()).context("it names no file")?;
        let folder = Folder::create(parent, metadata)?;
        let change = act(&folder, name)?;
        if change == Change::Changed {
            folder.sync()?;
        }
        anyhow::Ok(change)
    };
    attempt().with_code(FILE_NOT_WRITTEN, || format!("cannot write {}", path.display()))
}
