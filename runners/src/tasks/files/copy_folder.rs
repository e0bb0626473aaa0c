//! `copy` of a folder. Ansible has two ways to do it, which give different modes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bootpack_bundle::task::files::{CopyFile, Safeguards};
use bootpack_bundle::{Mode, TreeEntry, TreeNode};

use super::access::Wanted;
use super::copy::{self, Original};
use super::{content, links, path};
use crate::Pass;

/// From the bundle. `copy.name` is the folder's own name, unless only what it holds is copied.
pub fn from_bundle(copy: &CopyFile, entries: &[TreeEntry], pass: &Pass) -> Result<()> {
    let top = Path::new(&copy.path).join(copy.name.as_deref().unwrap_or_default());
    let folders = Wanted::new(&copy.access)?.with_mode(copy.folder_mode.clone());
    for entry in entries {
        let path = top.join(&entry.path);
        match &entry.node {
            TreeNode::File { mode, content } => pass.step.with_source(content, |bytes| {
                folders.make_folders(links::parent(&path), pass)?;
                let original = Original { bytes, name: None, mode: mode.bits(), on_node: None };
                copy::put(copy, &original, &path, pass)
            })?,
            TreeNode::Folder { .. } => folder(&path, &folders, pass)?,
            TreeNode::Link { .. } => anyhow::bail!("{} is a link", entry.path),
        }
    }
    Ok(())
}

/// Without `remote_src`: file by file, with the modes of new files, and through links.
pub fn from_node(copy: &CopyFile, source: &str, pass: &Pass) -> Result<()> {
    let folders = Wanted::new(&copy.access)?.with_mode(copy.folder_mode.clone());
    let mut waiting = vec![(PathBuf::from(source), top(copy, source))];
    while let Some((from, to)) = waiting.pop() {
        for child in links::children(&from)? {
            let path = to.join(child.strip_prefix(&from)?);
            if child.is_dir() {
                let leads_back = from.canonicalize()?.starts_with(child.canonicalize()?);
                ensure!(!leads_back, "{} is a link to a folder that holds it", child.display());
                folder(&path, &folders, pass)?;
                waiting.push((child, path));
                continue;
            }
            folders.make_folders(&to, pass)?;
            if child.exists() {
                copy::from_node(copy, &child, &path, pass)?;
            } else {
                path::link(&path, &fs::read_link(child)?, true, pass)?;
                folders.give(&path, pass)?;
            }
        }
    }
    Ok(())
}

/// With `remote_src`: modes and links are kept, and so are the times of the files in a new folder.
/// The task's `mode` is for the top folder alone.
pub fn within_node(copy: &CopyFile, source: &str, pass: &Pass) -> Result<()> {
    let (given, top) = (Path::new(&copy.path), top(copy, source));
    let access = Wanted::new(&copy.access)?.for_source(fs::metadata(source)?.mode());
    if copy.path.ends_with('/') {
        access.with_mode(copy.folder_mode.clone()).make_folders(given, pass)?;
    }
    let named = if given.is_dir() { &top } else { given };
    if copy.keeps_existing && named.exists() {
        return Ok(());
    }
    links::require_parent(named)?;
    // Where Ansible has to make `dest` for a whole folder, it makes that folder as a plain one too.
    let is_top_plain = !given.exists() && !source.ends_with('/');
    Wanted::default().make_folders(links::parent(&top), pass)?;
    let (owners, mut waiting) =
        (access.with_mode(None), vec![(PathBuf::from(source), top.clone())]);
    ensure!(
        !links::parent(&top).canonicalize()?.starts_with(fs::canonicalize(source)?),
        "{source} cannot be copied into itself"
    );
    if is_top_plain {
        Wanted::default().make_folders(&top, pass)?;
    }
    while let Some((from, to)) = waiting.pop() {
        let is_new = !to.exists();
        owners
            .with_mode(Some(Mode::new(from.metadata()?.mode()).to_string()))
            .make_folders(&to, pass)?;
        for child in links::children(&from)? {
            let path = to.join(child.strip_prefix(&from)?);
            if child.is_symlink() {
                if links::status(&path)?.is_none() {
                    path::link(&path, &fs::read_link(child)?, true, pass)?;
                    owners.give(&path, pass)?;
                }
            } else if child.is_dir() {
                waiting.push((child, path));
            } else {
                content::with_file(&child, |bytes| {
                    if content::holds(&path, bytes) {
                        return Ok(());
                    }
                    let status = child.metadata()?;
                    let metadata = owners.over(&status)?;
                    content::replace(&path, bytes, &metadata, &Safeguards::default(), pass)?;
                    if is_new { content::keep_time(&path, &status) } else { Ok(()) }
                })?;
            }
        }
    }
    owners.give(&top, pass)?;
    owners.give_below(&top, false, pass)?;
    access.give(named, pass)
}

/// With a slash at its end, `source` stands for what it holds.
fn top(copy: &CopyFile, source: &str) -> PathBuf {
    Path::new(&copy.path).join(source.rsplit('/').next().unwrap_or_default())
}

fn folder(path: &Path, access: &Wanted, pass: &Pass) -> Result<()> {
    access.make_folders(path, pass)?;
    ensure!(path.is_dir(), "{} is not a folder", path.display());
    access.give(&links::followed(path)?, pass)
}
