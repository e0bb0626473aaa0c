//! Where bootpack keeps things on a VM.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

pub const COMMAND: &str = "/usr/local/sbin/bootpack-vm";

pub const STATE: &str = "/var/lib/bootpack";
/// Filled by the stub.
pub const BINARIES: &str = "/var/lib/bootpack/bin";
pub const CACHE: &str = "/var/lib/bootpack/cache";
pub const JOURNALS: &str = "/var/lib/bootpack/journals";
pub const STEP_STATE: &str = "/var/lib/bootpack/state";
pub const WORKSPACES: &str = "/var/lib/bootpack/tmp";
pub const RECEIPT: &str = "/var/lib/bootpack/receipt.json";
pub const BAKE_UNFINISHED: &str = "/var/lib/bootpack/baking";

pub const LOGS: &str = "/var/log/bootpack";

// What is under /run ends with the boot, so it can never speak for an earlier one.
pub const RECORDS: &str = "/run/bootpack/runs";
pub const CONTROL: &str = "/run/bootpack/control";
pub const SECRETS: &str = "/run/bootpack/secrets";
pub const STUB_FAILURES: &str = "/run/bootpack/stub-failed";
pub const BAKING: &str = "/run/bootpack/baking";
pub const REBOOTING: &str = "/run/bootpack/rebooting";
pub const LAST_REPORT: &str = "/run/bootpack/last-report";
pub const NOTICE: &str = "/run/startup_script_msg";

/// Makes a folder that only root can enter, inside folders that anyone can.
pub fn private_folder(path: impl Into<PathBuf>) -> Result<PathBuf> {
    let path = path.into();
    let create = || DirBuilder::new().mode(0o700).create(&path);
    let created = create().or_else(|error| match (error.kind(), path.parent()) {
        (io::ErrorKind::NotFound, Some(parent)) => {
            fs::create_dir_all(parent).and_then(|()| create())
        }
        _ => Err(error),
    });
    match created {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(error).with_context(|| format!("cannot create {}", path.display()))
        }
        _ => Ok(path),
    }
}

/// Opens a file that only root can read, to add to its end.
pub fn append_private(path: &Path) -> io::Result<File> {
    File::options().create(true).read(true).append(true).mode(0o600).open(path)
}

/// What a folder holds; nothing if it cannot be listed.
pub fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.path())
}

/// Removes the files that were changed longest ago until the rest fit in `budget` bytes.
pub fn trim(files: impl Iterator<Item = PathBuf>, budget: u64) {
    let measure = |path: PathBuf| {
        let status = path.symlink_metadata().ok()?;
        Some((status.modified().ok()?, status.len(), path))
    };
    let mut files: Vec<_> = files.filter_map(measure).collect();
    files.sort_unstable();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > budget {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn trimming_keeps_the_newest_files_that_fit() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("a", 2), ("b", 1), ("c", 3)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(100 - age)).unwrap();
        }
        trim(entries(&folder), 25);
        let mut left: Vec<_> = entries(&folder).collect();
        left.sort();
        assert_eq!(left, ["a", "b"].map(|name| folder.path().join(name)));
    }
}
