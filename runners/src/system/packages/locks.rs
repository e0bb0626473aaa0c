//! Waiting for whoever else is using the package manager.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::codes::PACKAGE_MANAGER_BUSY;
use crate::process::backoff::patience;
use crate::{Machine, StepContext};

/// A first boot's unattended upgrade can take this long.
const PATIENCE: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_millis(250);

pub enum Lock {
    /// Held with fcntl.
    Record(&'static str),
    /// Held for as long as the process whose id it holds is alive.
    PidFile(&'static str),
}

pub const APT: [Lock; 4] = [
    Lock::Record("/var/lib/dpkg/lock-frontend"),
    Lock::Record("/var/lib/dpkg/lock"),
    Lock::Record("/var/lib/apt/lists/lock"),
    Lock::Record("/var/cache/apt/archives/lock"),
];

pub const DNF: [Lock; 4] = [
    Lock::PidFile("/var/lib/dnf/rpmdb_lock.pid"),
    Lock::PidFile("/var/cache/dnf/metadata_lock.pid"),
    Lock::PidFile("/var/cache/dnf/download_lock.pid"),
    Lock::Record("/var/lib/rpm/.rpm.lock"),
];

pub fn wait_for(step: &StepContext, locks: &[Lock]) -> Result<()> {
    let (start, patience) = (Instant::now(), patience(PATIENCE));
    let mut announced = String::new();
    while let Some(held) = locks.iter().find_map(|lock| lock.held(step.machine)) {
        if held != announced {
            step.supervisor.log(&format!("waiting: {held}"));
        }
        ensure_with!(
            start.elapsed() < patience,
            PACKAGE_MANAGER_BUSY,
            "after {} s, {held}",
            patience.as_secs()
        );
        announced = held;
        step.supervisor.sleep(POLL)?;
    }
    Ok(())
}

impl Lock {
    /// Says who holds the lock, if anyone does.
    fn held(&self, machine: &Machine) -> Option<String> {
        let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
        let (path, pid, name) = match self {
            Self::Record(path) => {
                record_holder(&machine.path(path)).map(|pid| (path, pid, name(pid)))?
            }
            Self::PidFile(path) => {
                let pid = fs::read_to_string(machine.path(path)).ok()?.trim().parse().ok()?;
                (path, pid, Some(name(pid)?))
            }
        };
        Some(match name {
            Some(name) => format!("{path} is held by {} (process {pid})", name.trim()),
            None => format!("{path} is held by a process that cannot be seen from here"),
        })
    }
}

fn record_holder(path: &Path) -> Option<libc::pid_t> {
    let mut lock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
    (i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_pid)
}
