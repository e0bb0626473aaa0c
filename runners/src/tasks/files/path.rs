//! `file`: folders, links, removal, and the owner and mode of what exists.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::task::files::{PathKind, PathState, Safeguards};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::access::Wanted;
use super::content;
use super::links;
use super::pass::Pass;
use crate::disk::{self, Folder, Source};
use crate::originals::{Edit, Held};

pub fn reach(state: &PathState, pass: &Pass) -> Result<()> {
    let path = Path::new(&state.path);
    if state.kind == PathKind::Absent {
        return remove(path, pass);
    }
    let access = Wanted::new(&state.access)?;
    let reached =
        |path: &Path| if state.no_follow { Ok(path.into()) } else { links::followed(path) };
    match &state.kind {
        PathKind::Link(target) => link(path, Path::new(target), state.force, pass)?,
        PathKind::HardLink(target) => {
            let path = hard_link(path, Path::new(target), state.force, pass)?;
            return access.give(&reached(&path)?, pass);
        }
        PathKind::Existing if state.recurse && path.is_symlink() => {
            bail!("`recurse` needs a folder, and {} is a link", path.display())
        }
        _ => {}
    }
    let is_link = matches!(state.kind, PathKind::Link(_) | PathKind::Existing) && path.is_symlink();
    if is_link && (state.access == Default::default() || !state.no_follow && !path.exists()) {
        return Ok(());
    }
    let real = reached(path)?;
    let found = links::status(&real)?;
    match (&state.kind, &found) {
        (kind, _) if *kind == PathKind::Folder || state.recurse => {
            ensure!(
                found.as_ref().is_none_or(|it| it.is_dir()),
                "{} is not a folder",
                real.display()
            );
            if found.is_none() {
                return access.make_folders(&real, pass);
            }
        }
        (PathKind::Touched { .. }, None) if real == path => {
            let metadata = Wanted::default().over_mode(disk::FILE_MODE.bits(), false)?;
            content::replace(path, Source::Bytes(b""), &metadata, &Safeguards::default(), pass)?;
        }
        (_, None) => bail!("{} does not exist", real.display()),
        (PathKind::File, Some(found)) if found.is_dir() || found.is_symlink() => {
            bail!("{} is not a file", real.display())
        }
        _ => {}
    }
    access.give(&real, pass)?;
    match state.kind {
        _ if state.recurse => access.give_below(&real, !state.no_follow, pass),
        PathKind::Touched { modified, accessed } if modified || accessed => {
            pass.always_needs("each run sets the file's times")?;
            let time = |is_set| if is_set { TimeSpec::UTIME_NOW } else { TimeSpec::UTIME_OMIT };
            let (file, flags) = (links::followed(&real)?, UtimensatFlags::FollowSymlink);
            Ok(utimensat(nix::fcntl::AT_FDCWD, &file, &time(accessed), &time(modified), flags)?)
        }
        _ => Ok(()),
    }
}

fn remove(path: &Path, pass: &Pass) -> Result<()> {
    let Some(found) = links::status(path)? else { return Ok(()) };
    if !found.is_dir() {
        pass.will_change(path, "exists", Edit::Replace(Held::Absent))?;
        return disk::remove_file(path).map(drop);
    }
    pass.needs(format_args!("{} exists", path.display()))?;
    // A slash at the end of the path has made the kernel look through a link.
    ensure!(!PathBuf::from_iter(path.components()).is_symlink(), "{} is a link", path.display());
    Folder::find(links::parent(path))?;
    disk::remove_tree(path).with_context(|| format!("cannot remove all of {}", path.display()))
}

pub fn link(path: &Path, target: &Path, force: bool, pass: &Pass) -> Result<()> {
    let found = links::status(path)?;
    ensure!(
        force || links::parent(path).join(target).exists(),
        "the link's target {} does not exist, and `force` is not set",
        target.display()
    );
    if fs::read_link(path).is_ok_and(|now| now.as_os_str() == target.as_os_str()) {
        return Ok(());
    }
    ensure!(
        force || found.as_ref().is_none_or(|it| it.is_symlink()),
        "{} is not a link, and `force` is not set",
        path.display()
    );
    let is_folder = found.is_some_and(|it| it.is_dir());
    ensure!(!is_folder || links::children(path)?.is_empty(), "{} is not empty", path.display());
    links::require_parent(path)?;
    pass.will_change(path, "is not the link", Edit::Replace(Held::Link(target.into())))?;
    if is_folder {
        fs::remove_dir(path)?;
    }
    disk::write_link(path, target).map(drop)
}

/// Returns the link's path, which is inside `path` if that is a folder.
fn hard_link(path: &Path, target: &Path, force: bool, pass: &Pass) -> Result<PathBuf> {
    let name = target.file_name().filter(|_| path.is_dir());
    let path = name.map_or_else(|| path.to_owned(), |name| path.join(name));
    let file = links::followed(target)?;
    let wanted =
        links::status(&file)?.with_context(|| format!("{} does not exist", file.display()))?;
    match links::status(&path)? {
        Some(found) if (found.dev(), found.ino()) == (wanted.dev(), wanted.ino()) => {
            return Ok(path);
        }
        Some(_) if fs::read_link(&path).is_ok_and(|now| now == target) => return Ok(path),
        Some(found) if !found.is_symlink() && !force => {
            bail!("{} is another file, and `force` is not set", path.display())
        }
        _ => links::require_parent(&path)?,
    }
    pass.needs(format_args!("{} is not the hard link", path.display()))?;
    pass.will_change(&path, "differs", Edit::Replace(Held::File(content::measure(&file)?.sha256)))?;
    disk::write_hard_link(&path, &file)?;
    Ok(path)
}
