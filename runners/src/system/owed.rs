//! Restarts and reboots that a change has made necessary.
//!
//! Each is noted before its change and struck off once it is made, so a crash between the two
//! cannot lose it. The notes are under /run, because a boot pays them all.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::ledger;
use crate::{Host, disk};

const FOLDER: &str = "/run/bootpack/owed";
const RESTART_PREFIX: &str = "restart.";

#[derive(Clone, Copy)]
pub enum Debt<'a> {
    /// systemd has to read its unit files again.
    Reload,
    Restart(&'a str),
    Reboot,
}

pub struct Owed(PathBuf);

impl Owed {
    pub fn of(host: &dyn Host) -> Self {
        Self(Path::new(FOLDER).join(ledger::holder(host)))
    }

    pub fn add(&self, debt: Debt) -> Result<()> {
        disk::write_bytes(&self.note(debt), b"", &Default::default())
            .context("cannot note a restart for later")?;
        Ok(())
    }

    pub fn has(&self, debt: Debt) -> bool {
        self.note(debt).exists()
    }

    pub fn strike(&self, debt: Debt) -> Result<()> {
        disk::remove_file(&self.note(debt))?;
        Ok(())
    }

    pub fn restarts(&self) -> Vec<String> {
        let notes = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let unit = |note: fs::DirEntry| {
            Some(note.file_name().to_str()?.strip_prefix(RESTART_PREFIX)?.to_owned())
        };
        notes.filter_map(unit).collect()
    }

    fn note(&self, debt: Debt) -> PathBuf {
        match debt {
            Debt::Reload => self.0.join("reload"),
            Debt::Restart(unit) => self.0.join(format!("{RESTART_PREFIX}{unit}")),
            Debt::Reboot => self.0.join("reboot"),
        }
    }
}
