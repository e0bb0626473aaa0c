//! Sends a run's reports to Cloud Logging, where they outlive the VM.
//!
//! No step waits for an entry, and no trouble with one fails the run. A run also writes entries
//! while it is under way, because Slurm deletes a node that hangs and gives it no time for a last one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use bootpack_bundle::report::{BUNDLE_LABEL, INSTANCE_LABEL, LOG_ID, State, bundle_label};
use bootpack_bundle::{Location, Proxy};
use bootpack_runners::RunName;
use bootpack_runners::process::backoff::{self, patience};
use serde_json::{Value, json};

use super::interface::{Delivery, Placement, Platform};
use super::snapshot::{Snapshot, abridged};
use crate::net::Endpoint;
use crate::{mask, process, signals};

/// The longest that a run waits for its last entry. The connection is open by then, so the entry
/// has been sent even if the answer has not come.
const WAIT_AFTER_SUCCESS: Duration = Duration::from_millis(100);
/// The entry of a failure is the one that someone will look for, and no job waits for the node.
const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Progress entries come twice as far apart each time, between these two.
const FIRST_PROGRESS: Duration = Duration::from_secs(5);
const SLOWEST_PROGRESS: Duration = Duration::from_secs(120);
/// With the report, and if JSON spells each byte as six, this stays under an entry's 256 KB.
const OUTPUT_BYTES: u64 = 24 << 10;
const OUTPUT_LINES: usize = 200;

/// What an entry needs besides the report.
pub struct RunOrigin {
    pub store: Location,
    pub proxy: Option<Proxy>,
    /// Says where the steps' logs are.
    pub name: RunName,
}

/// Dropping it ends the entries without a final one.
pub struct LogReporter {
    log: Arc<Log>,
    _stops_progress_when_dropped: Sender<()>,
}

/// The last entry, on its way.
pub struct FinalEntry {
    closed_when_sent: Receiver<()>,
    give_up_at: Instant,
}

struct Log {
    platform: Arc<dyn Platform>,
    origin: RunOrigin,
    snapshot: Snapshot,
    api: Endpoint,
    placement: OnceLock<Placement>,
    is_off: AtomicBool,
}

impl LogReporter {
    /// The first entry also opens the connection, or finds out that the VM may not write.
    pub fn start(platform: Arc<dyn Platform>, origin: RunOrigin, snapshot: Snapshot) -> Self {
        let host = "https://logging.googleapis.com";
        let api = Endpoint::google("BOOTPACK_API_ENDPOINT", host, origin.proxy.as_ref());
        let (placement, is_off) = Default::default();
        let log = Arc::new(Log { platform, origin, snapshot, api, placement, is_off });
        let (stop, stopped) = mpsc::channel();
        let progress = log.clone();
        let _ = thread::Builder::new().spawn(move || progress.send_progress(&stopped));
        Self { log, _stops_progress_when_dropped: stop }
    }

    /// Starts to send the final state, without waiting for an earlier entry that is still on its way.
    pub fn finish(self) -> Option<FinalEntry> {
        let log = Some(self.log).filter(|log| !log.is_off.load(Relaxed))?;
        let wait = match (log.snapshot)().state {
            State::Failed => patience(WAIT_AFTER_FAILURE).min(WAIT_AFTER_FAILURE),
            _ => WAIT_AFTER_SUCCESS,
        };
        let give_up_at = Instant::now() + wait;
        let (sending, closed_when_sent) = mpsc::channel();
        let send = move || {
            let _closed_on_return = sending;
            log.send_until(give_up_at);
        };
        thread::Builder::new().spawn(send).ok()?;
        Some(FinalEntry { closed_when_sent, give_up_at })
    }
}

impl FinalEntry {
    /// Waits less when the machine is going down.
    pub fn wait(&self) {
        let left = self.give_up_at.saturating_duration_since(Instant::now());
        let most = if signals::stop_signal().is_some() { Duration::from_secs(1) } else { left };
        let _ = self.closed_when_sent.recv_timeout(left.min(most));
    }
}

impl Log {
    fn send_progress(&self, stopped: &Receiver<()>) {
        let mut pause = FIRST_PROGRESS;
        while (self.snapshot)().state == State::Running
            && self.try_to_send(&self.entry()) != Delivery::Off
            && stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
        {
            pause = SLOWEST_PROGRESS.min(pause * 2);
        }
    }

    fn send_until(&self, give_up_at: Instant) {
        let entry = self.entry();
        let mut unanswered = 0;
        for pause in backoff::pauses(Duration::from_millis(100), Duration::from_secs(1)) {
            match self.try_to_send(&entry) {
                Delivery::Stored | Delivery::Off => return,
                Delivery::Throttled | Delivery::Refused => {}
                // One more try, since the server may have closed an idle connection.
                Delivery::Unanswered if unanswered == 0 => {
                    unanswered += 1;
                    continue;
                }
                Delivery::Unanswered => return,
            }
            if Instant::now() + pause >= give_up_at {
                return;
            }
            thread::sleep(pause);
        }
    }

    fn try_to_send(&self, entry: &Value) -> Delivery {
        let delivery = match self.placement() {
            Ok(placement) => self.platform.write_log(&self.api, &self.request(placement, entry)),
            Err(delivery) => delivery,
        };
        self.is_off.fetch_or(delivery == Delivery::Off, Relaxed);
        delivery
    }

    fn placement(&self) -> Result<&Placement, Delivery> {
        if let Some(known) = self.placement.get() {
            return Ok(known);
        }
        let found = self.platform.log_placement()?;
        Ok(self.placement.get_or_init(|| found))
    }

    fn request(&self, placement: &Placement, entry: &Value) -> String {
        let Placement { project, zone, instance } = placement;
        let instance_id = &entry["jsonPayload"]["instance_id"];
        let request = json!({
            "logName": format!("projects/{project}/logs/{LOG_ID}"),
            "resource": {"type": "gce_instance", "labels": {"zone": zone, "instance_id": instance_id}},
            "labels": {BUNDLE_LABEL: bundle_label(&self.origin.store), INSTANCE_LABEL: instance},
            "entries": [entry],
        });
        request.to_string()
    }

    /// Its time and id let Cloud Logging drop the copy that a second try can make.
    fn entry(&self) -> Value {
        let (mut report, now) = (abridged((self.snapshot)()), SystemTime::now());
        let log = report.step.as_ref().map(|step| process::log_path(&self.origin.name, step));
        report.log_tail = log.and_then(|log| last_lines(&log).ok()).unwrap_or_default();
        let severity = if report.state == State::Failed { "ERROR" } else { "INFO" };
        json!({
            "timestamp": humantime::format_rfc3339_nanos(now).to_string(),
            "insertId": fastrand::u64(..).to_string(),
            "severity": severity,
            "jsonPayload": report,
        })
    }
}

/// Secrets were masked when the log was written, so no cut can split one.
fn last_lines(log: &Path) -> io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let text = mask::text(&String::from_utf8_lossy(&bytes));
    let earlier = text.lines().count().saturating_sub(OUTPUT_LINES);
    Ok(text.lines().skip(earlier).map(str::to_owned).collect())
}
