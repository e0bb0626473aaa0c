//! Which files a trial changed, read from the layers that took its writes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::root::{Layer, Root};
use crate::sandbox::{Change, FileChange};

/// What every boot writes, whatever the spec.
const BOOTPACKS_OWN: [&str; 8] = [
    "/etc/profile.d/bootpack-notice.sh",
    "/run/bootpack",
    "/run/startup_script_msg",
    "/usr/bin/bootpack-vm",
    "/usr/local/lib/bootpack",
    "/usr/local/sbin/bootpack-vm",
    "/var/lib/bootpack",
    "/var/log/bootpack",
];

/// The starts of the paths that systemd writes by itself.
const SYSTEMDS_OWN: [&str; 8] = [
    "/tmp/.",
    "/tmp/systemd-private-",
    "/var/lib/systemd/",
    "/var/log/btmp",
    "/var/log/journal/",
    "/var/log/lastlog",
    "/var/log/wtmp",
    "/var/tmp/systemd-private-",
];

pub struct Snapshot(BTreeMap<PathBuf, Entry>);

/// A path that the trial has touched.
struct Entry {
    /// `None` once it is removed.
    present: Option<Metadata>,
    /// What the system has there.
    original: Option<Metadata>,
}

impl Snapshot {
    pub fn take(root: &Root) -> Result<Self> {
        let mut snapshot = Self(BTreeMap::new());
        for layer in &root.layers {
            snapshot.add_layer(layer, root)?;
        }
        snapshot.0.retain(|path, _| !BOOTPACKS_OWN.iter().any(|own| path.starts_with(own)));
        Ok(snapshot)
    }

    fn add_layer(&mut self, layer: &Layer, root: &Root) -> Result<()> {
        // The written folders that lie over a real folder of the system's, and not over a link.
        let mut covering = HashSet::new();
        for written in WalkDir::new(&layer.writes).same_file_system(true).into_iter().flatten() {
            // The sandbox is still running, so a file can go away meanwhile.
            let Ok(metadata) = written.metadata() else { continue };
            let relative = written.path().strip_prefix(&layer.writes)?;
            let path = layer.folder.join(relative);
            let may_cover = relative.parent().is_none_or(|parent| covering.contains(parent));
            let lower = layer.lower.as_ref().filter(|_| may_cover).map(|top| top.join(relative));
            let original = lower.as_ref().and_then(|lower| lower.symlink_metadata().ok());
            if let Some(lower) = lower.filter(|_| original.as_ref().is_some_and(Metadata::is_dir)) {
                let shown = metadata.is_dir().then(|| root.seen_from_outside(&path));
                self.add_removed(&path, &lower, shown.as_deref())?;
                covering.extend(metadata.is_dir().then(|| relative.to_owned()));
            }
            if written.depth() > 0 {
                // An overlay marks a removal with a character device.
                let present = Some(metadata).filter(|found| !found.file_type().is_char_device());
                self.0.insert(path, Entry { present, original });
            }
        }
        Ok(())
    }

    /// Adds all that the system's folder `lower` holds and the sandbox's `folder` no longer does.
    /// `shown` is where that folder can be read, if it still is one.
    fn add_removed(&mut self, folder: &Path, lower: &Path, shown: Option<&Path>) -> Result<()> {
        let is_gone = |name: &OsStr| {
            let found = shown.map(|shown| shown.join(name).symlink_metadata());
            found.is_none_or(|found| found.is_err_and(|error| error.kind() == ErrorKind::NotFound))
        };
        let walk = WalkDir::new(lower).min_depth(1).same_file_system(true).into_iter();
        for gone in walk.filter_entry(|entry| entry.depth() > 1 || is_gone(entry.file_name())) {
            let Ok(gone) = gone else { continue };
            let path = folder.join(gone.path().strip_prefix(lower)?);
            self.0.insert(path, Entry { present: None, original: gone.metadata().ok() });
        }
        Ok(())
    }

    /// What is at `path`. Where this snapshot has not touched it, `other` knows the original.
    fn at<'a>(&'a self, path: &Path, other: &'a Self) -> Option<&'a Metadata> {
        match self.0.get(path) {
            Some(entry) => entry.present.as_ref(),
            None => other.0.get(path)?.original.as_ref(),
        }
    }

    pub fn changes_since(&self, before: &Self, with_systemd: bool) -> Vec<FileChange> {
        let is_systemds =
            |path: &Path| SYSTEMDS_OWN.iter().any(|own| path.to_string_lossy().starts_with(own));
        let mut paths: BTreeSet<_> = self.0.keys().chain(before.0.keys()).collect();
        paths.retain(|path| !(with_systemd && is_systemds(path)));
        let change_of = |path: &PathBuf| {
            let (change, metadata) = match (before.at(path, self), self.at(path, before)) {
                (None, None) => return None,
                (Some(earlier), Some(now)) if looks_the_same(earlier, now) => return None,
                (Some(_), Some(now)) => (Change::Changed, now),
                (None, Some(now)) => (Change::Added, now),
                (Some(earlier), None) => (Change::Removed, earlier),
            };
            let slash = if metadata.is_dir() { "/" } else { "" };
            Some(FileChange { path: format!("{}{slash}", path.display()), change })
        };
        paths.into_iter().filter_map(change_of).collect()
    }
}

/// A folder's size and time only reflect its entries, which are listed themselves.
fn looks_the_same(a: &Metadata, b: &Metadata) -> bool {
    let attributes = |m: &Metadata| (m.mode(), m.uid(), m.gid());
    let content = |m: &Metadata| (m.len(), m.mtime(), m.mtime_nsec());
    attributes(a) == attributes(b) && (a.is_dir() || content(a) == content(b))
}
