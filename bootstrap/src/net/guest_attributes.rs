//! Tells `bootpack wait` how the run is going, without ever being in its way.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use bootpack_bundle::report::{self, Outcome, Report};

use super::retry::Kind;
use super::{Backoff, Metadata, patience};
use crate::{console, halt, paths};

/// A VM may write ten times a minute. Progress takes five, for all its runs together.
const PROGRESS_EVERY: Duration = Duration::from_secs(12);
/// Longer than the minute over which writes are counted.
const FINAL_PATIENCE: Duration = Duration::from_secs(90);
const UNANSWERED_TRIES: u32 = 3;
const VALUE_BYTES: usize = 64 << 10;
const MOST_STEPS: usize = 200;

pub struct Reporter {
    finished: Sender<()>,
    delivered: Receiver<()>,
}

enum Answer {
    Stored,
    Off,
    Busy,
    None,
}

impl Reporter {
    /// The first write also finds out, while the steps run, whether guest attributes are off.
    pub fn start(metadata: Arc<Metadata>, snapshot: impl Fn() -> Report + Send + 'static) -> Self {
        let (finished, finishing) = mpsc::channel();
        let (delivering, delivered) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            let _closed_on_return = delivering;
            let first = snapshot();
            let mut is_due =
                first.state == report::State::Running && (first.parent.is_none() || is_quiet());
            loop {
                if is_due && matches!(write(&metadata, snapshot()), Answer::Off) {
                    return;
                }
                if finishing.recv_timeout(PROGRESS_EVERY) != Err(RecvTimeoutError::Timeout) {
                    return deliver(&metadata, &snapshot());
                }
                is_due = is_quiet();
            }
        });
        Self { finished, delivered }
    }

    /// Sends the final state, and waits for that unless the machine is going down.
    pub fn finish(self) {
        drop(self.finished);
        let keeps_waiting = || {
            self.delivered.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout)
        };
        while keeps_waiting() && halt::stop_signal().is_none() {}
    }
}

fn is_quiet() -> bool {
    let last = fs::metadata(paths::LAST_REPORT).and_then(|status| status.modified());
    last.ok()
        .and_then(|time| time.elapsed().ok())
        .is_none_or(|age| age.mul_f32(1.05) >= PROGRESS_EVERY)
}

fn deliver(metadata: &Metadata, report: &Report) {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));
    let (start, mut unanswered) = (Instant::now(), 0);
    loop {
        match write(metadata, report.clone()) {
            Answer::Stored | Answer::Off => return,
            Answer::Busy => {}
            Answer::None => unanswered += 1,
        }
        if unanswered == UNANSWERED_TRIES || start.elapsed() >= patience(FINAL_PATIENCE) {
            return console::warn("the result could not be written to guest attributes");
        }
        thread::sleep(backoff.pause());
    }
}

fn write(metadata: &Metadata, report: Report) -> Answer {
    let name = report::attribute_name(&report.bundle);
    let _ = fs::write(paths::LAST_REPORT, &name);
    match metadata
        .put(&format!("instance/guest-attributes/{}/{name}", report::NAMESPACE), &abridged(report))
    {
        Ok(200..300) => Answer::Stored,
        Ok(status) if Kind::of_status(status) == Kind::Outage => Answer::Busy,
        Ok(_) => Answer::Off,
        Err(_) => Answer::None,
    }
}

/// Keeps the steps that went wrong and the slowest of the rest, as many as fit.
fn abridged(mut report: Report) -> String {
    let mut ranked: Vec<_> = std::mem::take(&mut report.steps).into_iter().enumerate().collect();
    ranked.sort_by_key(|(_, step)| {
        let is_fine =
            matches!(step.outcome, Outcome::Succeeded | Outcome::Unchanged | Outcome::Skipped);
        (is_fine, Reverse(step.duration_ms))
    });
    ranked.truncate(MOST_STEPS);
    loop {
        let mut kept = ranked.clone();
        kept.sort_unstable_by_key(|(position, _)| *position);
        report.steps = kept.into_iter().map(|(_, step)| step).collect();
        let value = serde_json::to_string(&report).expect("a report has only string keys");
        if value.len() <= VALUE_BYTES || ranked.is_empty() {
            return value;
        }
        ranked.truncate(ranked.len() / 2);
    }
}
