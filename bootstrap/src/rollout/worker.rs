//! A rollout is two processes, so that it ends in order however the command is stopped.
//!
//! The one that the user started only waits. The worker, in a session of its own, does the rest.
//! When the first gets a signal or is killed, the pipe between them closes. The worker then lets
//! the running updates finish, drains a node that fails, and releases every node.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bootpack_runners::codes::INTERRUPTED;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, setsid};

use crate::deadline::{Deadline, readable};
use crate::{console, signals};

pub enum Side {
    /// The worker has ended, with this status.
    Command(ExitCode),
    Worker(Interruption),
}

pub struct Interruption {
    closed_when_asked: PipeReader,
    /// Its end tells the command that the worker has ended.
    _alive: io::PipeWriter,
}

impl Interruption {
    pub fn has_come(&self) -> bool {
        signals::stop_signal().is_some()
            || readable(&[self.closed_when_asked.as_fd()], Duration::ZERO)[0]
    }

    /// Ends early at an interruption.
    pub fn sleep(&self, duration: Duration) {
        let _ = Deadline::NONE.wait(&[self.closed_when_asked.as_fd()], duration);
    }
}

/// Returns in both processes. Call it before any thread has started.
pub fn split_off_worker() -> Result<Side> {
    let ((closed_when_asked, go_on), (closed_when_done, alive)) = (io::pipe()?, io::pipe()?);
    // SAFETY: this process has one thread, so no lock can be held in the child.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        // This keeps Ctrl-C from `srun`, and a kill by process group or by name from the worker.
        setsid()?;
        nix::sys::prctl::set_name(c"bootpack-roll")?;
        signals::catch()?;
        return Ok(Side::Worker(Interruption { closed_when_asked, _alive: alive }));
    };
    drop(alive);
    signals::catch()?;
    let has_ended =
        || Deadline::NONE.wait(&[closed_when_done.as_fd()], Duration::MAX).map(|it| it[0]);
    while has_ended() == Ok(false) {}
    if signals::stop_signal().is_some() {
        console::say("stopping: the updates that have begun will finish first");
    }
    drop(go_on);
    match waitpid(child, None)? {
        WaitStatus::Exited(_, code) => Ok(Side::Command(u8::try_from(code).unwrap_or(1).into())),
        _ => Err(INTERRUPTED.error(
            "the rollout's worker was killed; its reservations end by themselves, or run it again to go on",
        )),
    }
}
