//! The machine's lists of repositories, and keeping our entries in them out of others' way.
//!
//! Every apt command fails once one source is listed twice with different keys. So our entries go
//! in the files that the vendors' own installers overwrite, and one is removed as soon as someone
//! else lists its source.

pub mod apt;
pub mod dnf;
mod entry;

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, Result};
use bootpack_bundle::OsFamily;
pub use entry::{Entry, source};

use crate::{Change, Machine, Supervisor, disk};

/// What a file's name starts with when the vendor's name was taken, or an earlier release wrote it.
pub const OWN_FILE_PREFIX: &str = "bootpack-";

pub enum Repair {
    /// Remove our entry, since this other file lists its source too.
    Remove(Entry, PathBuf),
    /// Give a file of ours the vendor's name.
    Rename(PathBuf, PathBuf),
}

pub fn entries(machine: &Machine) -> Vec<Entry> {
    let in_folder = |folder| {
        let entries = fs::read_dir(machine.path(folder)).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.sort();
        files
    };
    let text = |file: &Path| disk::read_text(file).unwrap_or_default();
    match machine.os_family() {
        Some(OsFamily::Debian) => {
            let files = in_folder(apt::FOLDER).into_iter().chain([machine.path(apt::MAIN_LIST)]);
            files.flat_map(|file| apt::parse(&file, &text(&file))).collect()
        }
        Some(OsFamily::Rhel) => {
            let files = in_folder(dnf::FOLDER).into_iter();
            files.flat_map(|file| dnf::parse(machine, &file, &text(&file))).collect()
        }
        None => Vec::new(),
    }
}

pub fn next_repair(machine: &Machine) -> Option<Repair> {
    let entries = entries(machine);
    let (ours, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.is_ours);
    let removal = ours.iter().find_map(|&entry| {
        let other = others.iter().find(|other| other.source == entry.source)?;
        Some(Repair::Remove(entry.clone(), other.file.clone()))
    });
    removal.or_else(|| {
        ours.iter().find_map(|entry| {
            // dnf does not mind two entries, so only apt's files need the vendor's name.
            let name = entry.file.file_name()?.to_str().filter(|name| name.ends_with(".list"))?;
            let target = entry.file.with_file_name(name.strip_prefix(OWN_FILE_PREFIX)?);
            target.symlink_metadata().is_err().then(|| Repair::Rename(entry.file.clone(), target))
        })
    })
}

pub fn repair(machine: &Machine, supervisor: &dyn Supervisor) -> Result<Change> {
    let mut change = Change::Unchanged;
    while let Some(repair) = next_repair(machine) {
        let done = match &repair {
            Repair::Remove(entry, _) => entry.remove(),
            Repair::Rename(from, to) => match fs::rename(from, to) {
                // Another run has just done the same.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                renamed => renamed.map_err(Into::into),
            },
        };
        done.with_context(|| format!("cannot {repair}"))?;
        supervisor.log(&format!("had to {repair}"));
        change = Change::Changed;
    }
    Ok(change)
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remove(Entry { file, source, .. }, other) => {
                let (file, other) = (file.display(), other.display());
                write!(f, "remove bootpack's entry from {file}, as {other} also lists {source}")
            }
            Self::Rename(from, to) => {
                let (from, to) = (from.display(), to.display());
                write!(f, "rename {from} to {to}, the name that the vendor's installer uses")
            }
        }
    }
}

#[cfg(test)]
mod tests;
