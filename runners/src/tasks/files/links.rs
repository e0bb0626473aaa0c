//! Looks at paths, and follows links as far as that is safe for root.

use std::fs::{self, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::disk::Folder;

const MOST_LINKS: usize = 40;

/// Of a link itself. `None` if nothing is there.
pub fn status(path: &Path) -> Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        found => found.map(Some).with_context(|| format!("cannot look at {}", path.display())),
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn require_parent(path: &Path) -> Result<()> {
    ensure!(parent(path).is_dir(), "the folder {} does not exist", parent(path).display());
    Ok(())
}

/// Where a link at `path` leads, even if nothing is there. Any other path leads to itself.
///
/// A user must not be able to turn a task on a file of root's by putting a link in its way.
pub fn followed(path: &Path) -> Result<PathBuf> {
    let mut reached = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Some(link) = status(&reached)?.filter(Metadata::is_symlink) else { return Ok(reached) };
        let target = parent(&reached).join(fs::read_link(&reached)?);
        ensure!(
            Folder::find(parent(&reached))?.trusts_link_of(link.uid())
                || target.metadata().is_ok_and(|found| found.uid() == link.uid()),
            "{} is a symbolic link of user {} to something that is not theirs, so it was not followed",
            reached.display(),
            link.uid()
        );
        let folder = parent(&target).canonicalize().ok();
        reached = match folder.zip(target.file_name()) {
            Some((folder, name)) => folder.join(name),
            None => target.canonicalize().unwrap_or(target),
        };
    }
    bail!("{} is part of a loop of symbolic links", path.display())
}

/// What a folder holds, in a fixed order.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>();
    let mut children = list().with_context(|| format!("cannot list {}", folder.display()))?;
    children.sort();
    Ok(children)
}
