//! Keeps reading for a background job that outlives its step.
//!
//! The job holds our pipe, never the console, so it cannot block whoever started the stub. A small
//! process takes over the other end, so that the job gets no SIGPIPE and its output is logged.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::helper::{handed_over, start_helper};
use super::log::StepLog;
use crate::mask::{self, Masker};

#[derive(Serialize, Deserialize)]
struct Handover {
    log: PathBuf,
    secrets: Vec<Vec<u8>>,
    held: Vec<u8>,
}

pub(super) fn hand_over(pipe: &PipeReader, log: &Path, masker: Masker) -> Result<()> {
    let handover =
        Handover { log: log.to_owned(), secrets: mask::secrets().clone(), held: masker.held };
    start_helper("drain", pipe.as_fd(), &handover)
}

/// The hidden `drain` command.
pub fn run() -> Result<()> {
    let handover: Handover = handed_over()?;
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
