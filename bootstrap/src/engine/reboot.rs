//! Reboots that steps ask for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_runners::{Program, Supervisor};

use crate::halt::{self, Deadline};
use crate::net::Metadata;
use crate::paths;

/// By one step, with no finished run in between.
const MOST_REBOOTS: u32 = 3;

/// `bootpack try` has no machine of its own to reboot.
pub fn is_pretended() -> bool {
    std::env::var_os("BOOTPACK_TRY").is_some_and(|value| value == "1")
}

/// Whether any run, such as one nested in ours, has asked for a reboot.
pub fn is_under_way() -> bool {
    Path::new(paths::REBOOTING).exists()
}

pub fn set_under_way(under_way: bool) {
    let _ =
        if under_way { fs::write(paths::REBOOTING, "") } else { fs::remove_file(paths::REBOOTING) };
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
        Self { step: fs::read_to_string(&path).ok(), path }
    }

    pub fn incur(&mut self, step: &str) -> Result<()> {
        self.step = Some(step.to_owned());
        fs::write(&self.path, step).with_context(|| format!("cannot write {}", self.path.display()))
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
