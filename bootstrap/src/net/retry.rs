//! Which failures are worth another try, and for how long.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bootpack_runners::process::backoff::{self, Pauses, patience};

use crate::console;
use crate::deadline::{Deadline, Halt};

const OUTAGE: Duration = Duration::from_secs(300);
/// A new IAM grant can take seven minutes or more to reach every server.
const IAM_LAG: Duration = Duration::from_secs(600);
/// One wrong reply may be the network's doing. Several are the stored object's.
const DAMAGED_REPLIES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The network or the server is in trouble.
    Outage,
    /// Access is refused, which a new grant may change at any moment.
    Denied,
    /// Access is refused, and waiting will not change that.
    Forbidden,
    Missing,
    /// The bytes are not the ones that were signed.
    Damaged,
    /// Any other failure that another try would not cure.
    Final,
    /// The trouble is on this machine.
    Local,
    Halted(Halt),
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    pub kind: Kind,
    pub cause: String,
}

impl Kind {
    pub fn because(self, cause: impl ToString) -> Fault {
        Fault { kind: self, cause: cause.to_string() }
    }

    pub fn of_status(status: u16) -> Self {
        if matches!(status, 408 | 429 | 500..) { Self::Outage } else { Self::Final }
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        Kind::Halted(halt).because(halt)
    }
}

/// How hard to try.
#[derive(Clone, Copy)]
pub enum Effort {
    /// For a fetch that nothing waits for yet.
    OneTry,
    Until(Deadline),
}

impl Effort {
    pub fn deadline(self) -> Deadline {
        if let Self::Until(deadline) = self { deadline } else { Deadline::NONE }
    }
}

pub struct Retry<'a> {
    what: &'a str,
    effort: Effort,
    pauses: Pauses,
    failing_since: Option<Instant>,
    damaged: u32,
}

impl<'a> Retry<'a> {
    pub fn new(what: &'a str, effort: Effort) -> Self {
        let pauses = backoff::pauses(Duration::from_millis(100), Duration::from_secs(16));
        Self { what, effort, pauses, failing_since: None, damaged: 0 }
    }

    pub fn run<T>(mut self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(fault) => self.pause_after(fault)?,
            }
        }
    }

    /// A transfer that keeps moving is never given up.
    pub fn note_progress(&mut self) {
        *self = Self { damaged: self.damaged, ..Self::new(self.what, self.effort) };
    }

    /// Waits for the next try, or hands the fault back when there is to be none.
    pub fn pause_after(&mut self, fault: Fault) -> Result<(), Fault> {
        let Effort::Until(deadline) = self.effort else { return Err(fault) };
        self.damaged += u32::from(fault.kind == Kind::Damaged);
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let left = match fault.kind {
            Kind::Outage => patience(OUTAGE).saturating_sub(failing_for),
            Kind::Denied => patience(IAM_LAG).saturating_sub(failing_for),
            Kind::Damaged if self.damaged < DAMAGED_REPLIES => Duration::MAX,
            _ => Duration::ZERO,
        };
        if left.is_zero() {
            return Err(fault);
        }
        say_once(format!("retrying {}: {fault}", self.what));
        Ok(deadline.sleep(self.pauses.next().unwrap_or(left).min(left))?)
    }
}

fn say_once(line: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().is_ok_and(|mut said| said.insert(line.clone())) {
        console::say(line);
    }
}
