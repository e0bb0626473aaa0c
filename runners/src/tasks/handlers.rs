//! The handlers that a task has notified, and that have not run yet.
//!
//! Each is an empty file on the disk, so a handler is still owed after a failure or a reboot.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::{Digest, Task};

use crate::codes::STATE_UNUSABLE;
use crate::{Change, StepContext, disk};

/// Those of one playbook.
pub struct Owed<'a> {
    folder: PathBuf,
    playbook: &'a str,
}

impl<'a> Owed<'a> {
    pub fn of(task: &'a Task, step: &StepContext) -> Self {
        Self { folder: step.state_folder(), playbook: task.playbook.as_str() }
    }

    pub fn has(&self, handler: &str) -> bool {
        self.file(handler).exists()
    }

    pub fn add(&self, handler: &str) -> Result<()> {
        as_state(disk::write_bytes(&self.file(handler), b"", &Default::default()))
    }

    pub fn clear(&self, handler: &str) -> Result<()> {
        as_state(disk::remove_file(&self.file(handler)))
    }

    fn file(&self, handler: &str) -> PathBuf {
        let name = Digest::of(format!("{}\0{handler}", self.playbook));
        self.folder.join(format!("handler-{}", name.short()))
    }
}

fn as_state(written: Result<Change>) -> Result<()> {
    let failure = |error| format!("cannot keep track of the playbook's handlers: {error:#}");
    written.map(drop).map_err(|error| STATE_UNUSABLE.error(failure(error)))
}
