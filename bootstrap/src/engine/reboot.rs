//! Reboots that steps ask for.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bootpack_bundle::ensure_with;
use bootpack_runners::codes::{REBOOT_LOOP, REBOOT_UNDER_SLURM};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::process::backoff::patience;
use bootpack_runners::{ProcessId, Program, RunName, Supervisor};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::append_file::to_line;
use crate::applied::AppliedState;
use crate::deadline::{Deadline, Halt};
use crate::planner::MOST_REBOOTS;
use crate::platform::Platform;
use crate::purpose::Purpose;
use crate::{clock, console, files, paths, signals};

/// How long a shutdown may take to reach this process. Other units are stopped first.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(900);
const LEAST_SHUTDOWN_PATIENCE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// `bootpack try` has no machine of its own to reboot.
pub fn is_pretended() -> bool {
    std::env::var_os("BOOTPACK_TRY").is_some_and(|value| value == "1")
}

pub enum Reboot {
    /// This step needs one.
    For(String),
    /// Another run has asked for one, during this step.
    During(String),
}

impl Reboot {
    pub fn step(&self) -> &str {
        let (Self::For(step) | Self::During(step)) = self;
        step
    }

    pub fn check_allowed(
        &self,
        platform: &dyn Platform,
        state: &AppliedState,
        purpose: Purpose,
    ) -> Result<()> {
        let Self::For(step) = self else { return Ok(()) };
        ensure_with!(
            purpose.is_live()
                || platform.attribute("slurm_instance_role", Deadline::NONE)?.is_none(),
            REBOOT_UNDER_SLURM,
            "it needs a reboot, and Slurm does not run the start-up script again after one; \
             bake the step into the image with `bootpack publish --stage image`"
        );
        let earlier = state.reboots(step);
        ensure_with!(
            earlier < MOST_REBOOTS,
            REBOOT_LOOP,
            "it has rebooted the machine {earlier} times and asks again, so the loop was stopped"
        );
        Ok(())
    }

    /// Returns the signal by which the shutdown arrived, or `None` where the reboot is pretended.
    pub fn carry_out(
        &self,
        outermost_run: &RunName,
        supervisor: &dyn Supervisor,
        owed: &dyn Owed,
    ) -> Result<Option<Signal>> {
        let Self::For(step) = self else {
            return if is_pretended() {
                Ok(None)
            } else {
                await_shutdown(|| RebootRequest::under_way().is_some()).map(Some)
            };
        };
        let earlier = RebootRequest::under_way();
        RebootRequest { executor: ProcessId::current(), outermost_run: outermost_run.clone() }
            .announce()?;
        if is_pretended() {
            owed.pay(&Debt::Reboot(step.clone()))?;
            console::say(format!("{step} asks for a reboot; a VM would reboot now and then go on"));
            return Ok(None);
        }
        console::say(format!("rebooting for {step}; the run goes on at the next boot"));
        let shutdown = start(supervisor).and_then(|()| await_shutdown(|| true));
        // Another run's reboot may still be coming.
        if shutdown.is_err()
            && earlier.filter(|it| it.executor.is_alive()).is_none_or(|it| it.announce().is_err())
        {
            RebootRequest::withdraw();
        }
        shutdown.map(Some)
    }
}

fn start(supervisor: &dyn Supervisor) -> Result<()> {
    let first = supervisor.run_checked(&Program::new("systemctl").arg("reboot").captured());
    let asked = first.or_else(|error| {
        supervisor.run_checked(&Program::new("reboot").captured()).map_err(|_| error)
    });
    // The shutdown may reach us before the command has returned.
    if signals::stop_signal().is_some() { Ok(()) } else { asked.map(drop).context("cannot reboot") }
}

/// The run's lock is held meanwhile, so this must not wait for a reboot that will never come.
fn await_shutdown(is_still_coming: impl Fn() -> bool) -> Result<Signal> {
    let (start, limit) = (Instant::now(), patience(SHUTDOWN_PATIENCE).max(LEAST_SHUTDOWN_PATIENCE));
    while start.elapsed() < limit {
        if let Err(Halt::Signal(signal)) = Deadline::NONE.sleep(LOOK_EVERY) {
            return Ok(signal);
        } else if !is_still_coming() {
            bail!(
                "the run stopped for another run's reboot, which did not come; run the start-up script again"
            );
        }
    }
    bail!(
        "the machine was still up {} after it was told to reboot",
        clock::readable(clock::millis(limit))
    )
}

/// The request of any run on this machine, such as one that is nested in ours.
#[derive(Serialize, Deserialize)]
pub struct RebootRequest {
    executor: ProcessId,
    pub outermost_run: RunName,
}

impl RebootRequest {
    pub fn under_way() -> Option<Self> {
        serde_json::from_slice(&fs::read(paths::REBOOTING).ok()?).ok()
    }

    /// Whoever asks stays until the shutdown, so without them no reboot is coming.
    pub fn withdraw_if_abandoned() {
        if Self::under_way().is_some_and(|request| !request.executor.is_alive()) {
            Self::withdraw();
        }
    }

    fn announce(&self) -> Result<()> {
        files::write_for_this_boot(Path::new(paths::REBOOTING), &to_line(self), 0o644)
            .map(drop)
            .context("cannot note the reboot")
    }

    fn withdraw() {
        files::remove_for_this_boot(Path::new(paths::REBOOTING));
    }
}
