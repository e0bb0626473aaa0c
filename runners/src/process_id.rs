//! Telling a process from a later one with the same number.

use std::{fmt, fs, str::FromStr};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

/// A process number and when it started. Written as `PID-TICKS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessId {
    pub pid: u32,
    start_ticks: u64,
}

impl ProcessId {
    /// `None` once the process has ended, collected or not.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
        Some(Self { pid, start_ticks: fields.nth(18)?.parse().ok()? })
    }

    pub fn current() -> Self {
        let pid = std::process::id();
        Self::of(pid).unwrap_or(Self { pid, start_ticks: 0 })
    }

    pub fn is_alive(self) -> bool {
        // With `hidepid`, all that a user can learn of root's process is that its number is taken.
        let is_hidden = || {
            fs::File::open(format!("/proc/{}/stat", self.pid)).is_err()
                && kill(Pid::from_raw(self.pid.cast_signed()), None) == Err(Errno::EPERM)
        };
        Self::of(self.pid).map_or_else(is_hidden, |found| found == self)
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.pid, self.start_ticks)
    }
}

impl FromStr for ProcessId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (pid, start_ticks) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { pid: pid.parse()?, start_ticks: start_ticks.parse()? })
    }
}
