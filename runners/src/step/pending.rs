//! Restarts and reboots that a change has made necessary, and that have not happened yet.
//!
//! Each is noted before its change and cleared once it is made, so a crash between the two cannot
//! lose it. The list is under /run: a reboot restarts every service, so nothing is pending after one.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{StepContext, disk};

const FOLDER: &str = "/run/bootpack/owed";
const RESTART_PREFIX: &str = "restart.";

#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// systemd has to read its unit files again.
    Reload,
    Restart(&'a str),
    Reboot,
}

/// One run's list. Each task is an empty file, which even a full /run has room for.
pub struct Pending(PathBuf);

impl Pending {
    pub fn of(step: &StepContext) -> Self {
        Self(step.machine.path(FOLDER).join(step.run.as_str()))
    }

    pub fn add(&self, task: Task) -> Result<()> {
        disk::write_bytes(&self.file(task), b"", &Default::default())
            .context("cannot note a restart for later")?;
        Ok(())
    }

    pub fn has(&self, task: Task) -> bool {
        self.file(task).exists()
    }

    pub fn clear(&self, task: Task) -> Result<()> {
        disk::remove_file(&self.file(task)).map(drop)
    }

    pub fn restarts(&self) -> Vec<String> {
        let unit = |file: PathBuf| {
            Some(file.file_name()?.to_str()?.strip_prefix(RESTART_PREFIX)?.to_owned())
        };
        disk::entries(&self.0).filter_map(unit).collect()
    }

    fn file(&self, task: Task) -> PathBuf {
        match task {
            Task::Reload => self.0.join("reload"),
            Task::Restart(unit) => self.0.join(format!("{RESTART_PREFIX}{unit}")),
            Task::Reboot => self.0.join("reboot"),
        }
    }
}
