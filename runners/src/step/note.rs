//! Small texts that one boot keeps for the next, so that it need not ask a package manager again.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::Digest;

use crate::{StepContext, disk};

pub struct Note(PathBuf);

impl Note {
    pub fn about(step: &StepContext, kind: &str, subject: &str) -> Self {
        Self(step.state_folder().join("notes").join(format!("{kind}-{}", Digest::of(subject))))
    }

    pub fn read(&self) -> Option<String> {
        fs::read_to_string(&self.0).ok()
    }

    pub fn write(&self, text: &str) -> Result<()> {
        disk::write_bytes(&self.0, text.as_bytes(), &Default::default()).map(drop)
    }

    pub fn remove(&self) -> Result<()> {
        disk::remove_file(&self.0).map(drop)
    }
}
