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
use crate::Pass;
use crate::claims::Edit;
use crate::disk::Held;
use crate::disk::{self, Folder, Source};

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
            let target = Path::new(target);
            let path = hard_link(path, target, state.force, pass)?;
            let is_second_name_of_link = target.is_symlink() && is_same_entry(&path, target)?;
            let real = if is_second_name_of_link { path } else { reached(&path)? };
            // The rights are the file's, so their claim has to outlast the second name.
            let file = links::followed(target)?;
            return access.give(if is_same_entry(&real, &file)? { &file } else { &real }, pass);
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
    let Some(found) = links::status(path)?.filter(|_| !pass.is_spared(path)) else { return Ok(()) };
    if !found.is_dir() {
        pass.will_change(path, "exists", Edit::whole(Held::Absent))?;
        return disk::remove_file(path).map(drop);
    }
    let edit = Edit::whole(Held::Absent);
    pass.needs_edit(path, "exists", &edit)?;
    // A slash at the end of the path has made the kernel look through a link.
    ensure!(!PathBuf::from_iter(path.components()).is_symlink(), "{} is a link", path.display());
    Folder::find(links::parent(path))?;
    pass.enter([(path.to_owned(), edit)])?;
    disk::remove_tree(path).with_context(|| format!("cannot remove all of {}", path.display()))
}

pub fn link(path: &Path, target: &Path, force: bool, pass: &Pass) -> Result<()> {
    let found = links::status(path)?;
    ensure!(
        force || links::parent(path).join(target).exists(),
        "the link's target {} does not exist, and `force` is not set",
        target.display()
    );
    if fs::read_link(path).is_ok_and(|now| now.as_os_str() == target.as_os_str())
        || pass.is_spared(path)
    {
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
    pass.will_change(path, "is not the link", Edit::whole(Held::Link(target.into())))?;
    if is_folder {
        fs::remove_dir(path)?;
    }
    disk::write_link(path, target).map(drop)
}

/// Returns the link's path, which is inside `path` if that is a folder.
///
/// A `target` that is a symbolic link gets the new name itself, and the file behind it does not.
fn hard_link(path: &Path, target: &Path, force: bool, pass: &Pass) -> Result<PathBuf> {
    let name = target.file_name().filter(|_| path.is_dir());
    let path = name.map_or_else(|| path.to_owned(), |name| path.join(name));
    let file = links::followed(target)?;
    ensure!(file.exists(), "{} does not exist", file.display());
    let is_in_place = is_same_entry(&path, target)?
        || is_same_entry(&path, &file)?
        || fs::read_link(&path).is_ok_and(|now| now == target);
    if is_in_place {
        return Ok(path);
    }
    let is_other_file = links::status(&path)?.is_some_and(|found| !found.is_symlink());
    ensure!(force || !is_other_file, "{} is another file, and `force` is not set", path.display());
    links::require_parent(&path)?;
    pass.needs(format_args!("{} is not the hard link", path.display()))?;
    let held = match fs::read_link(target) {
        Ok(leads_to) => Held::Link(leads_to),
        Err(_) => Held::File(content::measure(&file)?.sha256),
    };
    pass.will_change(&path, "differs", Edit::whole(held))?;
    disk::write_hard_link(&path, target)?;
    Ok(path)
}

/// Links are not followed.
fn is_same_entry(path: &Path, other: &Path) -> Result<bool> {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    let found = links::status(path)?.map(identity);
    Ok(found.is_some() && found == links::status(other)?.map(identity))
}
