//! What is at a path, in enough detail to recognise it later and to put it back.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::{Digest, Hasher};
use nix::fcntl::{OFlag, readlinkat};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::metadata::Rights;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// What a path holds, whatever its mode and owner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    Absent,
    File(Digest),
    Link(PathBuf),
    Folder,
    /// A device, pipe or socket.
    Other,
    /// Something that was not looked into.
    Unknown,
    /// Whatever a program leaves that is about to write there.
    Pending,
    /// The state of a setting, which is no path.
    Value(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    pub held: Held,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rights: Option<Rights>,
}

impl From<Held> for Found {
    fn from(held: Held) -> Self {
        Self { held, rights: None }
    }
}

/// [`look`] without reading a file, whose content is then unknown.
pub fn glance(path: &Path) -> Found {
    let Ok(status) = path.symlink_metadata() else { return Held::Absent.into() };
    let held = match status.file_type() {
        kind if kind.is_dir() => Held::Folder,
        kind if kind.is_file() => Held::Unknown,
        _ => fs::read_link(path).map_or(Held::Other, Held::Link),
    };
    Found { held, rights: Some(Rights::of(&status)) }
}

/// Does not follow a link at `path`. A regular file is returned open, since a user who owns its
/// folder could put another in its place before it is read again.
pub fn look(path: &Path) -> Result<(Found, Option<File>)> {
    let is_missing =
        |error: io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let parts = path.parent().zip(path.file_name());
    let Some((parent, name)) = parts.filter(|_| !path.symlink_metadata().is_err_and(is_missing))
    else {
        return Ok((Held::Absent.into(), None));
    };
    let folder = Folder::find(parent)?;
    let mut entry = folder.open(name, OFlag::O_PATH)?;
    if entry.metadata()?.is_file() {
        entry = folder.open(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    }
    let status = entry.metadata()?;
    let held = if status.is_file() {
        let mut hasher = Hasher::default();
        io::copy(&mut BufReader::with_capacity(256 << 10, &entry), &mut hasher)?;
        Held::File(hasher.finish())
    } else if status.is_symlink() {
        Held::Link(readlinkat(&entry, "")?.into())
    } else if status.is_dir() {
        Held::Folder
    } else {
        Held::Other
    };
    Ok((Found { held, rights: Some(Rights::of(&status)) }, status.is_file().then_some(entry)))
}

/// What the path turns into, as the links on its way are followed one after another.
pub fn other_names(path: &Path) -> Vec<PathBuf> {
    let past_first_link = |path: &PathBuf| {
        let link = path.ancestors().filter(|above| above.is_symlink()).last()?;
        let rest = fs::read_link(link).ok()?.join(path.strip_prefix(link).ok()?);
        let mut reached = link.parent()?.to_owned();
        for part in rest.components() {
            match part {
                Component::ParentDir => _ = reached.pop(),
                Component::CurDir => {}
                _ => reached.push(part),
            }
        }
        Some(reached)
    };
    std::iter::successors(Some(path.to_owned()), past_first_link).skip(1).take(MOST_LINKS).collect()
}
