//! Starts a hidden command of our own that outlives the run.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use bootpack_runners::Program;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::environment::Environment;
use super::spawn::spawn;

/// `handover` is passed in memory, in the place of standard output, since it may hold secrets.
pub fn start_helper(command: &str, input: BorrowedFd, handover: &impl Serialize) -> Result<()> {
    let mut memory = File::from(memfd_create("handover", MFdFlags::MFD_CLOEXEC)?);
    memory.write_all(&serde_json::to_vec(handover)?)?;
    memory.rewind()?;
    let streams = [Some(input), Some(memory.as_fd()), None];
    spawn(&Program::new("/proc/self/exe").arg(command), &Environment::inherited(None), streams)?;
    Ok(())
}

pub fn handed_over<T: DeserializeOwned>() -> Result<T> {
    let memory = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(serde_json::from_str(&io::read_to_string(memory)?)?)
}
