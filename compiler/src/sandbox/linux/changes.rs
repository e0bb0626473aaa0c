//! Which files a trial changed, read from the layers that took its writes.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::root::Layer;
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

struct Entry {
    metadata: Metadata,
    /// The system's file that this one covers.
    covered: Option<Metadata>,
}

impl Snapshot {
    pub fn take(layers: &[Layer]) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for layer in layers {
            for entry in WalkDir::new(&layer.writes).min_depth(1).same_file_system(true) {
                // The sandbox is still running, so a file can go away meanwhile.
                let Ok((metadata, entry)) = entry.and_then(|it| Ok((it.metadata()?, it))) else {
                    continue;
                };
                let relative = entry.path().strip_prefix(&layer.writes)?;
                let path = layer.folder.join(relative);
                if !BOOTPACKS_OWN.iter().any(|own| path.starts_with(own)) {
                    let covered = layer
                        .lower
                        .as_ref()
                        .and_then(|it| it.join(relative).symlink_metadata().ok());
                    entries.insert(path, Entry { metadata, covered });
                }
            }
        }
        Ok(Self(entries))
    }

    pub fn changes_since(&self, before: &Self, with_systemd: bool) -> Vec<FileChange> {
        let mut changes = BTreeMap::new();
        for (path, entry) in &self.0 {
            let earlier =
                before.0.get(path).map(|entry| &entry.metadata).or(entry.covered.as_ref());
            let change = match earlier {
                // An overlay marks a removal with a character device.
                Some(earlier) if entry.metadata.file_type().is_char_device() => {
                    (Change::Removed, earlier.is_dir())
                }
                Some(earlier) if looks_the_same(earlier, &entry.metadata) => continue,
                Some(_) => (Change::Changed, entry.metadata.is_dir()),
                None => (Change::Added, entry.metadata.is_dir()),
            };
            changes.insert(path, change);
        }
        for (path, entry) in before.0.iter().filter(|(path, _)| !self.0.contains_key(*path)) {
            changes.insert(path, (Change::Removed, entry.metadata.is_dir()));
        }
        let is_systemds =
            |path: &Path| SYSTEMDS_OWN.iter().any(|own| path.to_string_lossy().starts_with(own));
        changes.retain(|path, _| !(with_systemd && is_systemds(path)));
        let listed = |(path, (change, is_folder)): (&PathBuf, _)| FileChange {
            path: format!("{}{}", path.display(), if is_folder { "/" } else { "" }),
            change,
        };
        changes.into_iter().map(listed).collect()
    }
}

/// A folder's size and time only reflect its entries, which are listed themselves.
fn looks_the_same(a: &Metadata, b: &Metadata) -> bool {
    let attributes = |m: &Metadata| (m.mode(), m.uid(), m.gid());
    let content = |m: &Metadata| (m.len(), m.mtime(), m.mtime_nsec());
    attributes(a) == attributes(b) && (a.is_dir() || content(a) == content(b))
}
