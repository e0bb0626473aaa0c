//! Keeps reading for a background job that outlives its step.
//!
//! The job holds our pipe, never the console, so it cannot block whoever started the stub. A small
//! process takes over the other end, so that the job gets no SIGPIPE and its output is logged.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_runners::Program;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::log::StepLog;
use super::spawn::spawn;
use crate::mask::{self, Masker};

/// Passed in memory, in the place of standard output, since it holds secrets.
#[derive(Serialize, Deserialize)]
struct Handover {
    log: PathBuf,
    secrets: Vec<Vec<u8>>,
    held: Vec<u8>,
}

pub(super) fn hand_over(pipe: &PipeReader, log: &Path, masker: Masker) -> Result<()> {
    let handover =
        Handover { log: log.to_owned(), secrets: mask::secrets().clone(), held: masker.held };
    let mut memory = File::from(memfd_create("handover", MFdFlags::MFD_CLOEXEC)?);
    io::Write::write_all(&mut memory, &serde_json::to_vec(&handover)?)?;
    memory.rewind()?;
    let streams = [Some(pipe.as_fd()), Some(memory.as_fd()), None];
    spawn(&Program::new("/proc/self/exe").arg("drain"), &Environment::inherited(None), streams)?;
    Ok(())
}

/// The hidden `drain` command.
pub fn run() -> Result<()> {
    let memory = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let handover: Handover = serde_json::from_str(&io::read_to_string(memory)?)?;
    handover.secrets.iter().for_each(|secret| mask::hide(secret));
    let (mut log, mut masker) = (StepLog::resume(handover.log), Masker { held: handover.held });
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = io::stdin().read(&mut buffer)?;
        log.write(&masker.feed(&buffer[..count], count == 0));
        if count == 0 {
            return Ok(());
        }
    }
}
