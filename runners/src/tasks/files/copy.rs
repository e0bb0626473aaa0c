//! `copy`, `template` and `get_url`, for one file.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::files::{CopyFile, CopyRules};

use super::access::Wanted;
use super::content;
use super::links;
use super::pass::Pass;
use crate::disk::{self, Source};

/// What is copied.
pub struct Original<'a> {
    pub bytes: Source<'a>,
    /// The name that it gets in a folder.
    pub name: Option<&'a OsStr>,
    pub mode: u32,
}

pub fn from_node(copy: &CopyFile, source: &Path, path: &Path, pass: &Pass) -> Result<()> {
    content::with_file(source, |bytes| {
        let original =
            Original { bytes, name: source.file_name(), mode: source.metadata()?.mode() };
        put(copy, &original, path, pass)
    })
}

/// With a slash at its end, `path` is a folder that is made if it is missing.
pub fn put(copy: &CopyFile, original: &Original, path: &Path, pass: &Pass) -> Result<()> {
    let is_remote = copy.rules == CopyRules::RemoteSource;
    let is_download = copy.rules == CopyRules::Download;
    let keeps_links = copy.keeps_existing && !copy.follow && !is_remote;
    if keeps_links && links::status(path)?.is_some_and(|found| found.is_symlink()) {
        return Ok(());
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        Wanted::new(&copy.access)?.with_mode(copy.folder_mode.clone()).make_folders(path, pass)?;
    }
    let mut path = path.to_owned();
    if path.is_dir() {
        let name = original.name.with_context(|| format!("{} is a folder", path.display()))?;
        path.push(name);
    }
    if copy.keeps_existing && (path.exists() || keeps_links && path.is_symlink()) {
        return Ok(());
    }
    if copy.follow && path.exists() {
        path = links::followed(&path)?;
    }
    let access = Wanted::new(&copy.access)?.for_source(original.mode);
    let found = links::status(&path)?;
    // Any user can put a file into a folder such as /tmp, and must not stay the owner of ours.
    let is_planted = found.as_ref().is_some_and(|it| disk::could_be_planted(&path, it.uid()))
        && found.as_ref().map(|it| it.uid()) != access.owner;
    if (is_download || !path.is_symlink()) && !is_planted && content::holds(&path, original.bytes) {
        return access.give(&path, pass);
    }
    ensure!(!path.is_dir(), "{} is a folder", path.display());
    let kept = if is_download { path.metadata().ok() } else { found.clone() };
    let mut metadata = match kept.filter(|it| it.is_file() && !is_planted && !is_remote) {
        Some(kept) => access.over(&kept)?,
        None if is_remote && found.is_some() => access.over_mode(original.mode, false)?,
        None => access.over_mode(disk::FILE_MODE.bits(), false)?,
    };
    if !is_download && (is_remote || path.is_symlink()) {
        // The file is a new one, which takes nothing from what it replaces.
        let folder = links::parent(&path).metadata().ok().filter(|it| it.mode() & 0o2000 != 0);
        metadata.owner.get_or_insert(nix::unistd::geteuid().as_raw());
        metadata.group.get_or_insert(folder.map_or(nix::unistd::getegid().as_raw(), |it| it.gid()));
    }
    content::replace(&path, original.bytes, &metadata, &copy.safeguards, pass)
}
