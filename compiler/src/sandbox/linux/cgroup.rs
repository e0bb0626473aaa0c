//! The cgroup that the sandbox's systemd gets for its own, below the author's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use walkdir::WalkDir;

use super::root;
use crate::sandbox::Trial;

const PREFIX: &str = "bootpack-try-";

/// Dropping it removes it, which works once its processes have ended.
pub struct Cgroup {
    path: PathBuf,
    _lock: File,
}

impl Cgroup {
    pub fn create(trial: &Trial) -> Result<Self> {
        let all = root::scratch(trial).join("cgroups");
        if fs::create_dir(&all).is_ok() {
            mount(Some("cgroup2"), &all, Some("cgroup2"), MsFlags::empty(), None::<&str>)
                .context("cannot mount the cgroups")?;
        }
        // A trial that is interrupted cannot remove its own. One that is running holds the lock.
        let lock = File::open(&all)?;
        if lock.try_lock().is_ok() {
            let entries = all.read_dir()?.flatten();
            let earlier = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
            earlier.for_each(|it| remove(&it.path()));
        }
        lock.lock_shared()?;
        let own =
            all.join(format!("{PREFIX}{}-{:x}", process::id(), getrandom::u32().unwrap_or(0)));
        fs::create_dir(&own).context("cannot make a cgroup")?;
        let link = path(trial);
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(&own, link)?;
        Ok(Self { path: own, _lock: lock })
    }
}

/// Where process 1 finds it.
pub fn path(trial: &Trial) -> PathBuf {
    root::scratch(trial).join("cgroup")
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(cgroup: &Path) {
    for entry in WalkDir::new(cgroup).contents_first(true).into_iter().flatten() {
        let _ = fs::remove_dir(entry.path());
    }
}
