//! A run's report at one moment, cut to a size that can be sent.

use std::cmp::Reverse;
use std::sync::Arc;

use bootpack_bundle::report::{Outcome, Report};

const REPORT_BYTES: usize = 64 << 10;
const MOST_STEPS: usize = 200;

/// Gives the report as it stands whenever it is called, from any thread.
pub type Snapshot = Arc<dyn Fn() -> Report + Send + Sync>;

/// Keeps the steps that went wrong and the slowest of the rest, as many as fit.
pub fn abridged(mut report: Report) -> Report {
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
        if to_json(&report).len() <= REPORT_BYTES || ranked.is_empty() {
            return report;
        }
        ranked.truncate(ranked.len() / 2);
    }
}

pub fn to_json(report: &Report) -> String {
    serde_json::to_string(report).expect("a report has only string keys")
}
