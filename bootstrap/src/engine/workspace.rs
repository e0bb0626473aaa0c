//! The run's temporary folder: its steps' working folder, and the home of bare names.
//!
//! It lies beside bootpack-vm itself, where files can be executed whatever /tmp is mounted with.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{console, paths};

pub struct Workspace {
    folder: PathBuf,
    /// In memory. The folder holds links to what is here.
    secrets: PathBuf,
}

impl Workspace {
    /// Starts empty, even after a run that was killed.
    pub fn new(run: &str) -> Self {
        let workspace = Self {
            folder: Path::new(paths::WORKSPACES).join(run),
            secrets: Path::new(paths::SECRETS).join(run),
        };
        workspace.remove();
        workspace
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes it the working folder, creating it again if a script has removed it.
    pub fn enter(&self) -> Result<()> {
        if std::env::set_current_dir(&self.folder).is_err() {
            std::env::set_current_dir(paths::private_folder(&self.folder)?)
                .with_context(|| format!("cannot enter {}", self.folder.display()))?;
        }
        Ok(())
    }

    pub fn path(&self, name: &str, secret: bool) -> Result<PathBuf> {
        let path = self.folder.join(name);
        if !secret {
            return Ok(path);
        }
        let in_memory = paths::private_folder(&self.secrets)?.join(name);
        let _ = fs::remove_file(&path);
        symlink(&in_memory, &path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(in_memory)
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.secrets);
        let stubborn = paths::entries(&self.folder).filter(|path| fs::remove_file(path).is_err());
        if stubborn.count() == 0 {
            let _ = fs::remove_dir(&self.folder);
        } else if self.holds_mount() {
            console::warn(format!(
                "{} was not removed: something is mounted in it",
                self.folder.display()
            ));
        } else {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }

    /// Removing the folder would then empty whatever a script has mounted there.
    fn holds_mount(&self) -> bool {
        let (Ok(folder), Ok(mounts)) =
            (self.folder.canonicalize(), fs::read("/proc/self/mountinfo"))
        else {
            return true;
        };
        let mounts = String::from_utf8_lossy(&mounts);
        let mut points = mounts.lines().filter_map(|mount| mount.split(' ').nth(4));
        points.any(|point| Path::new(&point.replace(r"\040", " ")).starts_with(&folder))
    }
}
