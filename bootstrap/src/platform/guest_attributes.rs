//! Tells `bootpack wait` how the run is going, without slowing or failing the run.
//!
//! Every local user can read guest attributes, so a report holds none of a step's output.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use bootpack_bundle::report::State;
use bootpack_runners::process::backoff::{self, patience};

use super::interface::{Delivery, Platform};
use super::snapshot::{Snapshot, abridged, to_json};
use crate::{console, paths, signals};

/// A VM may write ten times a minute. Progress takes five, for all its runs together.
const PROGRESS_EVERY: Duration = Duration::from_secs(12);
/// Longer than the minute over which writes are counted.
const FINAL_PATIENCE: Duration = Duration::from_secs(90);
const UNANSWERED_TRIES: u32 = 3;
const REFUSED_TRIES: u32 = 6;

/// Dropping it ends the reports without a final one.
pub struct AttributeReporter {
    finished: Sender<()>,
    delivered: Receiver<()>,
}

impl AttributeReporter {
    /// Writes what `snapshot` gives to the attribute `name`. The first write also finds out, while
    /// the steps run, whether guest attributes are off.
    pub fn start(platform: Arc<dyn Platform>, name: String, snapshot: Snapshot) -> Self {
        let (finished, finishing) = mpsc::channel();
        let (delivering, delivered) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            let _closed_on_return = delivering;
            let write = || {
                let _ = fs::File::create(paths::LAST_REPORT)
                    .and_then(|file| file.set_modified(SystemTime::now()));
                platform.publish_report(&name, &to_json(&abridged(snapshot())))
            };
            let first = snapshot();
            let mut is_due =
                first.state == State::Running && (first.parent.is_none() || is_quiet());
            loop {
                if is_due && write() == Delivery::Off {
                    return;
                }
                match finishing.recv_timeout(PROGRESS_EVERY) {
                    Ok(()) => return deliver(write),
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => is_due = is_quiet(),
                }
            }
        });
        Self { finished, delivered }
    }

    /// Sends the final state, and waits for that unless the machine is going down.
    pub fn finish(self) {
        let _ = self.finished.send(());
        let keeps_waiting = || {
            self.delivered.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout)
        };
        while keeps_waiting() && signals::stop_signal().is_none() {}
    }
}

/// Whether no run of this machine has written a report lately.
fn is_quiet() -> bool {
    let last = fs::metadata(paths::LAST_REPORT).and_then(|status| status.modified());
    last.ok()
        .and_then(|time| time.elapsed().ok())
        .is_none_or(|age| age.mul_f32(1.05) >= PROGRESS_EVERY)
}

fn deliver(write: impl Fn() -> Delivery) {
    let (start, mut unanswered, mut refused) = (Instant::now(), 0, 0);
    for pause in backoff::pauses(Duration::from_millis(500), Duration::from_secs(8)) {
        match write() {
            Delivery::Stored | Delivery::Off => return,
            Delivery::Throttled => {}
            Delivery::Refused => refused += 1,
            Delivery::Unanswered => unanswered += 1,
        }
        if unanswered == UNANSWERED_TRIES
            || refused == REFUSED_TRIES
            || start.elapsed() >= patience(FINAL_PATIENCE)
        {
            return console::warn("the result could not be written to guest attributes");
        }
        thread::sleep(pause);
    }
}
