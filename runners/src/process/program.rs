//! A program to run, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

/// These are on every step's `PATH`, even when bootpack-vm's own lacks them.
pub const PROGRAM_FOLDERS: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// Every supported system has this locale, whichever others it lacks.
pub const UTF8_LOCALE: &str = "C.UTF-8";

#[derive(Clone)]
pub struct Program {
    /// Looked up in `PATH` unless it has a slash.
    pub path: OsString,
    pub args: Vec<OsString>,
    /// On top of `HOME`, `PATH`, the proxy and the rest of what every step gets.
    pub env: BTreeMap<OsString, OsString>,
    /// Where it starts.
    pub folder: PathBuf,
    pub output: Output,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// To the console and the step's log.
    Streamed,
    /// To the caller alone.
    Captured,
}

impl Program {
    pub fn new(path: impl Into<OsString>) -> Self {
        Self {
            path: path.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            folder: "/".into(),
            output: Output::Streamed,
        }
    }

    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// The same program, started by `launcher`, which takes it after these arguments.
    pub fn through<const N: usize>(mut self, launcher: &str, args: [&str; N]) -> Self {
        let launched = std::mem::replace(&mut self.path, launcher.into());
        self.args.splice(..0, args.map(OsString::from).into_iter().chain([launched]));
        self
    }

    pub fn captured(self) -> Self {
        Self { output: Output::Captured, ..self }
    }

    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }
}

pub struct Finished {
    pub status: ExitStatus,
    /// All that a captured program printed. For a streamed one, the last few KiB of both outputs.
    pub stdout: Vec<u8>,
    /// Empty unless captured.
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.success()
    }

    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Fails with "`who` exited with code 3", and what it wrote to a captured standard error.
    pub fn require_success(self, who: &str) -> Result<Self> {
        let ending = match (self.status.code(), self.status.signal().map(Signal::try_from)) {
            (Some(0), _) => return Ok(self),
            (Some(code), _) => format!("exited with code {code}"),
            (None, Some(Ok(signal))) => format!("was killed by {signal}"),
            (None, _) => format!("ended with {}", self.status),
        };
        match String::from_utf8_lossy(&self.stderr).trim() {
            "" => bail!("{who} {ending}"),
            complaint => bail!("{who} {ending}: {complaint}"),
        }
    }
}
