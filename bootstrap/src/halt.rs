//! The two reasons to stop waiting, a signal and a step's deadline, and waits that heed both.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use nix::unistd::{pipe2, read, write};

use crate::clock;

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Halt {
    #[error("stopped by {0}")]
    Signal(Signal),
    #[error("timed out after {}", clock::readable(clock::millis(*.0)))]
    Timeout(Duration),
}

/// The read and write ends of the pipes through which a signal ends a `poll`.
struct Bells {
    /// Never emptied, so that it wakes every thread.
    stop: (OwnedFd, OwnedFd),
    child: (OwnedFd, OwnedFd),
}

static BELLS: OnceLock<Bells> = OnceLock::new();
static STOP: AtomicI32 = AtomicI32::new(0);

extern "C" fn ring(signal: c_int) {
    let errno = Errno::last_raw();
    if let Some(bells) = BELLS.get() {
        let stops = signal != Signal::SIGCHLD as c_int;
        if stops {
            STOP.store(signal, Ordering::SeqCst);
        }
        let _ = write(if stops { &bells.stop.1 } else { &bells.child.1 }, &[0]);
    }
    Errno::set_raw(errno);
}

fn handle(signal: Signal, handler: SigHandler) -> nix::Result<SigHandler> {
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: `ring`, the only handler, just uses atomics and write(2).
    unsafe { sigaction(signal, &action) }.map(|old| old.handler())
}

pub fn catch_signals() -> Result<()> {
    let bell = || pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK);
    let _ = BELLS.set(Bells { stop: bell()?, child: bell()? });
    let caught = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
    for signal in caught {
        let was_ignored = matches!(handle(signal, SigHandler::Handler(ring))?, SigHandler::SigIgn);
        if was_ignored && signal == Signal::SIGHUP {
            // Under nohup.
            handle(signal, SigHandler::SigIgn)?;
        }
    }
    Ok(SigSet::from_iter(caught).thread_unblock()?)
}

pub fn stop_signal() -> Option<Signal> {
    Signal::try_from(STOP.load(Ordering::SeqCst)).ok()
}

/// Waits to be told to stop, then dies of that signal, so that no caller sees an exit status.
pub fn await_shutdown() -> ! {
    loop {
        if let Err(Halt::Signal(signal)) = Deadline::NONE.sleep(Duration::from_secs(3600)) {
            let _ = handle(signal, SigHandler::SigDfl).and_then(|_| raise(signal));
            // Only process 1 outlives that.
            std::process::exit(128 + signal as i32);
        }
    }
}

/// Readable once a child has ended.
pub fn child_bell() -> Option<BorrowedFd<'static>> {
    BELLS.get().map(|bells| bells.child.0.as_fd())
}

pub fn silence_child_bell() {
    let _ = child_bell().map(|bell| read(bell, &mut [0; 256]));
}

/// Which of `sources` can be read, after waiting at most `longest` for any.
pub fn readable(sources: &[BorrowedFd], longest: Duration) -> Vec<bool> {
    let mut polled: Vec<_> = sources.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    let rounded_up = longest.saturating_add(Duration::from_micros(999));
    let _ = poll(&mut polled, PollTimeout::try_from(rounded_up).unwrap_or(PollTimeout::MAX));
    polled.iter().map(|fd| fd.any().unwrap_or(true)).collect()
}

#[derive(Debug, Clone, Copy)]
pub struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub const NONE: Self = Self(None);

    pub fn after(limit: Duration) -> Self {
        Self(Some((Instant::now(), limit)))
    }

    /// The time that is left.
    pub fn check(self) -> Result<Duration, Halt> {
        if let Some(signal) = stop_signal() {
            return Err(Halt::Signal(signal));
        }
        let Some((start, limit)) = self.0 else { return Ok(Duration::MAX) };
        limit.checked_sub(start.elapsed()).ok_or(Halt::Timeout(limit))
    }

    /// [`readable`], cut short by a signal or the deadline. The next call then fails.
    pub fn wait(self, sources: &[BorrowedFd], longest: Duration) -> Result<Vec<bool>, Halt> {
        let stop = BELLS.get().map(|bells| bells.stop.0.as_fd());
        let all: Vec<_> = sources.iter().copied().chain(stop).collect();
        Ok(readable(&all, longest.min(self.check()?)))
    }

    pub fn sleep(self, duration: Duration) -> Result<(), Halt> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.wait(&[], left)?;
        }
        self.check().map(drop)
    }
}

/// Work on another thread, which can be left behind while it is stuck in a read.
pub struct Task<T> {
    thread: thread::JoinHandle<Result<T>>,
    closed_when_done: io::PipeReader,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (closed_when_done, open_end) = io::pipe()?;
        let thread = thread::Builder::new().spawn(move || {
            let _held = open_end;
            work()
        });
        Ok(Self { thread: thread.context("cannot start a thread")?, closed_when_done })
    }

    pub fn finish(self, deadline: Deadline) -> Result<T> {
        while !deadline.wait(&[self.closed_when_done.as_fd()], Duration::MAX)?[0] {}
        self.thread.join().map_err(|_| anyhow!("a thread panicked"))?
    }
}
