//! What the engine lends to a step.

use std::ops::{BitOr, BitOrAssign};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use bootpack_bundle::{Blob, BundleStage, Content};

use crate::{Finished, Machine, Output, Program};

/// Whether a step had anything to do. `a | b` is `Changed` when either is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Changed,
    Unchanged,
}

impl BitOr for Change {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        if self == Self::Changed { self } else { other }
    }
}

impl BitOrAssign for Change {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// Runs programs and takes notes: all that code needs which also works outside a bundle's run.
pub trait Supervisor {
    /// One line for the console and the step's log. Secrets and the proxy's password are masked.
    fn log(&self, line: &str);

    /// Runs a program to its end, with no input. Any exit status is `Ok`. An error means that it
    /// could not start, the step's time ran out or the run was told to stop: pass it on.
    fn run(&self, program: &Program) -> Result<Finished>;

    /// Fails early when the step's time runs out or the run is told to stop.
    fn sleep(&self, duration: Duration) -> Result<()>;

    /// [`Supervisor::run`], but any status except 0 is an error that names the program.
    fn check(&self, program: &Program) -> Result<Finished> {
        self.run(program)?.require_success(&program.name())
    }
}

pub trait Host: Supervisor {
    fn machine(&self) -> &Machine;

    fn stage(&self) -> BundleStage;

    /// A value such as `instance/machine-type`. `None` without that key or a metadata server.
    fn metadata(&self, path: &str) -> Result<Option<String>>;

    /// Fills an empty file with a blob. After an error the file holds unverified bytes.
    fn fetch_blob(&self, blob: &Blob, file: &fs::File) -> Result<()>;

    /// Verified content in memory, for what is known to be small.
    fn read(&self, content: &Content) -> Result<Vec<u8>>;

    /// A small file from outside the bundle, through its proxy and with retries. Not verified.
    fn fetch_url(&self, url: &str) -> Result<Vec<u8>>;

    /// An existing private folder that outlasts reboots and image bakes. Its last part names
    /// the bundle key and, for a nested run, the step that started it.
    fn state_folder(&self) -> &Path;

    /// Where a bare name goes for the length of the run. What is `secret` stays off the disk.
    fn temporary_path(&self, name: &str, secret: bool) -> Result<PathBuf>;

    /// Has the step reported as skipped, if it goes on to return `Unchanged`.
    fn skip(&self, reason: &str);

    /// Reboots once this step has succeeded. An `always` step runs again after the reboot.
    fn request_reboot(&self);

    /// How long to keep retrying what is `usual`ly worth that long: `BOOTPACK_RETRY_SECONDS`
    /// replaces it.
    fn patience(&self, usual: Duration) -> Duration;
}

/// For a command that systemd starts, and which it logs and limits itself.
pub struct Unsupervised;

impl Supervisor for Unsupervised {
    fn log(&self, line: &str) {
        eprintln!("{line}");
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let mut command = Command::new(&program.path);
        command.args(&program.args).envs(&program.env).stdin(Stdio::null());
        if program.output == Output::Streamed {
            command.stdout(Stdio::inherit()).stderr(Stdio::inherit());
        }
        let done = command.output().with_context(|| format!("cannot start {}", program.name()))?;
        Ok(Finished { status: done.status, stdout: done.stdout, stderr: done.stderr })
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        thread::sleep(duration);
        Ok(())
    }
}
