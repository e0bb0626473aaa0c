//! Telling a process from a later one with the same number.

use std::{fmt, fs, str::FromStr};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::Stat;
use serde::{Deserialize, Serialize};

/// A process number and when it started. Written as `PID-TICKS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ProcessId {
    pub pid: u32,
    start_ticks: u64,
}

impl ProcessId {
    /// What the kernel says of a process. `None` once it has ended, collected or not.
    pub fn stat(pid: i32) -> Option<Stat> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        (!matches!(stat.state, 'Z' | 'X')).then_some(stat)
    }

    /// The same of every process.
    pub fn all_stats() -> impl Iterator<Item = Stat> {
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(number)
            .filter_map(Self::stat)
    }

    pub fn of(pid: u32) -> Option<Self> {
        Self::stat(pid.cast_signed()).map(|stat| Self { pid, start_ticks: stat.starttime })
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

impl From<ProcessId> for String {
    fn from(id: ProcessId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ProcessId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
