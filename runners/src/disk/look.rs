//! What is at a path, in enough detail to recognise it later and to put it back.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::{Attributes, Digest, Hasher, Mode};
use nix::fcntl::{OFlag, readlinkat};
use serde::{Deserialize, Serialize};

use super::folder::Folder;

/// What a path holds, whatever its mode and owner.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    Absent,
    File(Digest),
    Link(PathBuf),
    Folder,
    /// A device, pipe or socket.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    pub held: Held,
    pub attributes: Attributes,
}

impl Found {
    pub const ABSENT: Self = Self {
        held: Held::Absent,
        attributes: Attributes { mode: None, owner: None, group: None },
    };
}

/// Does not follow a link at `path`. A regular file is returned open, since a user who owns its
/// folder could put another in its place before it is read again.
pub fn look(path: &Path) -> Result<(Found, Option<File>)> {
    let is_missing =
        |error: io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let parts = path.parent().zip(path.file_name());
    let Some((parent, name)) = parts.filter(|_| !path.symlink_metadata().is_err_and(is_missing))
    else {
        return Ok((Found::ABSENT, None));
    };
    let folder = Folder::find(parent)?;
    let mut entry = folder.open(name, OFlag::O_PATH)?;
    if entry.metadata()?.is_file() {
        entry = folder.open(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    }
    let status = entry.metadata()?;
    let held = if status.is_file() {
        let mut hasher = Hasher::default();
        io::copy(&mut entry, &mut hasher)?;
        Held::File(hasher.finish())
    } else if status.is_symlink() {
        Held::Link(readlinkat(&entry, "")?.into())
    } else if status.is_dir() {
        Held::Folder
    } else {
        Held::Other
    };
    let attributes = Attributes {
        mode: Some(Mode::new(status.mode())),
        owner: Some(status.uid().to_string()),
        group: Some(status.gid().to_string()),
    };
    Ok((Found { held, attributes }, status.is_file().then_some(entry)))
}
