//! `copy`, `template` and `get_url`, for one file.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::files::{CopyFile, CopyRules};

use super::access::Wanted;
use super::content;
use super::links;
use crate::Pass;
use crate::disk::{self, Source};

/// What is copied.
pub struct Original<'a> {
    pub bytes: Source<'a>,
    /// The name that it gets in a folder.
    pub name: Option<&'a OsStr>,
    pub mode: u32,
    /// Unset for a file from the bundle.
    pub on_node: Option<&'a Path>,
}

pub fn from_node(copy: &CopyFile, source: &Path, path: &Path, pass: &Pass) -> Result<()> {
    content::with_file(source, |bytes| {
        let mode = source.metadata()?.mode();
        let original = Original { bytes, name: source.file_name(), mode, on_node: Some(source) };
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
    if pass.is_spared(&path) {
        return Ok(());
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
    let old = if is_download { path.metadata().ok() } else { found };
    let mut metadata =
        access.for_content(old.filter(|old| old.is_file() && !is_planted).as_ref())?;
    if !is_download && path.is_symlink() && access.group.is_none() {
        // Ansible first puts an empty file in the link's place, and that gets its folder's group.
        let folder = links::parent(&path).metadata()?;
        if folder.mode() & 0o2000 != 0 {
            metadata.group = Some(folder.gid());
        }
    }
    let Some(source) = original.on_node.filter(|_| is_remote) else {
        return content::replace(&path, original.bytes, &metadata, &copy.safeguards, pass);
    };
    // The source is validated where it lies, since it may name files beside it.
    let mut safeguards = copy.safeguards.clone();
    for word in &mut safeguards.validate {
        *word = word.replace("%s", &source.to_string_lossy());
    }
    let status = source.metadata()?;
    content::replace(&path, original.bytes, &metadata, &safeguards, pass)?;
    content::keep_time(&path, &status)
}
