//! Waits that end early when a step's time runs out or a signal stops the run.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;

use crate::{clock, panic, signals};

/// The milliseconds so far that count against no deadline.
static UNCOUNTED_MS: AtomicU64 = AtomicU64::new(0);

/// Why a wait ended early.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("stopped by {0}")]
    Signal(Signal),
    #[error("timed out after {}", clock::readable(clock::millis(*.0)))]
    Timeout(Duration),
}

/// Moves every deadline back, after a delay that is not the step's fault.
pub fn extend_all(by: Duration) {
    UNCOUNTED_MS.fetch_add(clock::millis(by), Ordering::Relaxed);
}

fn uncounted() -> Duration {
    Duration::from_millis(UNCOUNTED_MS.load(Ordering::Relaxed))
}

/// Which of `sources` can be read, after waiting at most `longest` for any.
pub fn readable(sources: &[BorrowedFd], longest: Duration) -> Vec<bool> {
    let mut polled: Vec<_> = sources.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    let rounded_up = longest.saturating_add(Duration::from_micros(999));
    let _ = poll(&mut polled, PollTimeout::try_from(rounded_up).unwrap_or(PollTimeout::MAX));
    polled.iter().map(|fd| fd.any().unwrap_or(true)).collect()
}

#[derive(Debug, Clone, Copy)]
pub struct Deadline(Option<Limit>);

#[derive(Debug, Clone, Copy)]
struct Limit {
    length: Duration,
    start: Instant,
    uncounted_at_start: Duration,
}

impl Deadline {
    /// Only a signal ends a wait.
    pub const NONE: Self = Self(None);

    pub fn after(length: Duration) -> Self {
        Self(Some(Limit { length, start: Instant::now(), uncounted_at_start: uncounted() }))
    }

    /// This deadline, or the one after `length` if that comes first.
    pub fn at_most(self, length: Duration) -> Self {
        if self.check().is_ok_and(|left| length < left) { Self::after(length) } else { self }
    }

    /// The time that is left.
    pub fn check(self) -> Result<Duration, Halt> {
        if let Some(signal) = signals::stop_signal() {
            return Err(Halt::Signal(signal));
        }
        let Some(limit) = self.0 else { return Ok(Duration::MAX) };
        let used = limit.start.elapsed().saturating_sub(uncounted() - limit.uncounted_at_start);
        limit.length.checked_sub(used).ok_or(Halt::Timeout(limit.length))
    }

    /// [`readable`], cut short by a signal or the deadline. The next call then fails.
    pub fn wait(self, sources: &[BorrowedFd], longest: Duration) -> Result<Vec<bool>, Halt> {
        let all: Vec<_> = sources.iter().copied().chain(signals::stop_pipe()).collect();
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
            panic::catch(work)
        });
        Ok(Self { thread: thread.context("cannot start a thread")?, closed_when_done })
    }

    pub fn ends_by(&self, deadline: Deadline) -> Result<(), Halt> {
        while !deadline.wait(&[self.closed_when_done.as_fd()], Duration::MAX)?[0] {}
        Ok(())
    }

    pub fn finish(self, deadline: Deadline) -> Result<T> {
        self.ends_by(deadline)?;
        self.thread.join().expect("the thread catches its own panic")
    }
}
