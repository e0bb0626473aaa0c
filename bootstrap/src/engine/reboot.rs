//! Reboots that steps ask for.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bootpack_runners::{ProcessId, Program, Supervisor};
use serde::{Deserialize, Serialize};

use crate::halt::{self, Deadline};
use crate::net::Metadata;
use crate::{clock, paths};

/// By one step, with no finished run in between.
pub const MOST_REBOOTS: u32 = 3;

/// `bootpack try` has no machine of its own to reboot.
pub fn is_pretended() -> bool {
    std::env::var_os("BOOTPACK_TRY").is_some_and(|value| value == "1")
}

/// The request of any run on this machine, such as one nested in ours.
#[derive(Serialize, Deserialize)]
pub struct Request {
    executor: String,
    pub outermost_run: String,
}

impl Request {
    pub fn under_way() -> Option<Self> {
        serde_json::from_slice(&fs::read(paths::REBOOTING).ok()?).ok()
    }

    pub fn announce(outermost_run: &str) -> Result<()> {
        let request = Self {
            executor: ProcessId::current().to_string(),
            outermost_run: outermost_run.to_owned(),
        };
        fs::write(paths::REBOOTING, serde_json::to_vec(&request)?).context("cannot note the reboot")
    }

    pub fn withdraw() {
        let _ = fs::remove_file(paths::REBOOTING);
    }

    /// Whoever asks stays until the shutdown, so without them no reboot is coming.
    pub fn withdraw_if_abandoned() {
        if Self::under_way()
            .is_some_and(|request| !request.executor.parse().is_ok_and(ProcessId::is_alive))
        {
            Self::withdraw();
        }
    }
}

/// A reboot that a finished step needs. It is noted under /run before the step is marked as done,
/// so that only a real reboot clears it, not a kill or a refusal.
pub struct Debt {
    path: PathBuf,
    step: Option<String>,
}

impl Debt {
    pub fn read(run: &str) -> Self {
        let path = PathBuf::from(format!("{}/{run}.reboot-due", paths::CONTROL));
        let of_this_boot = |note: String| {
            Some(note.strip_prefix(&clock::boot_id())?.strip_prefix(' ')?.to_owned())
        };
        Self { step: fs::read_to_string(&path).ok().and_then(of_this_boot), path }
    }

    pub fn incur(&mut self, step: &str) -> Result<()> {
        self.step = Some(step.to_owned());
        fs::write(&self.path, format!("{} {step}", clock::boot_id()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn is_owed_to(&self, step: &str) -> bool {
        self.step.as_deref() == Some(step)
    }

    pub fn write_off(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn check_allowed(metadata: Option<&Metadata>, earlier_reboots: u32) -> Result<()> {
    let role = metadata
        .map(|metadata| metadata.get("instance/attributes/slurm_instance_role", Deadline::NONE));
    ensure!(
        role.transpose()?.flatten().is_none(),
        "it needs a reboot, and Slurm does not run the start-up script again after one; \
         bake the step into the image with `bootpack publish --stage image`"
    );
    ensure!(
        earlier_reboots < MOST_REBOOTS,
        "it has rebooted the machine {earlier_reboots} times and asks again, so the loop was stopped"
    );
    Ok(())
}

pub fn start(supervisor: &dyn Supervisor) -> Result<()> {
    let first = supervisor.check(&Program::new("systemctl").arg("reboot").captured());
    let asked = first
        .or_else(|error| supervisor.check(&Program::new("reboot").captured()).map_err(|_| error));
    // The shutdown may reach us before the command has returned.
    if halt::stop_signal().is_some() { Ok(()) } else { asked.map(drop).context("cannot reboot") }
}
