//! The runs that VMs have reported to Cloud Logging.

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::report::{BUNDLE_LABEL, INSTANCE_LABEL, LOG_ID, Report};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::reports;
use crate::gcp::logging::{self, Entry, Filter};

/// As many as a VM sends.
const OUTPUT_LINES: usize = 200;
/// More names could make a filter too long. The entries are then sorted out here.
const MOST_NAMES_IN_FILTER: usize = 200;

pub struct LogQuery<'a> {
    pub project: &'a str,
    /// `DEPLOYMENT/NAME`.
    pub bundle: &'a str,
    /// Empty for every VM.
    pub instances: &'a [String],
    pub since: Timestamp,
}

/// The last entry of one run.
#[derive(Debug, Serialize)]
pub struct LoggedRun {
    pub instance: String,
    pub logged_at: Timestamp,
    pub report: Report,
}

pub struct Logged {
    /// Newest first.
    pub runs: Vec<LoggedRun>,
    pub is_cut_short: bool,
    /// How many entries held no report that this bootpack can read.
    pub unreadable: usize,
}

impl LogQuery<'_> {
    /// Asks once for the whole deployment, since a project may list only 60 times a minute.
    pub fn read(&self) -> Result<Logged> {
        let named = if self.instances.len() > MOST_NAMES_IN_FILTER { &[] } else { self.instances };
        let filter = (Filter::new(LOG_ID, self.since).label(BUNDLE_LABEL, &[self.bundle.into()]))
            .label(INSTANCE_LABEL, named);
        let listing = logging::entries(self.project, &filter)?;
        let entry_count = listing.entries.len();
        let mut runs: Vec<_> = listing.entries.into_iter().filter_map(parse).collect();
        let unreadable = entry_count - runs.len();
        let (names, mut seen) = (HashSet::<_>::from_iter(self.instances), HashSet::new());
        runs.retain(|run| {
            (names.is_empty() || names.contains(&run.instance))
                && seen.insert(run_identity(&run.report))
        });
        Ok(Logged { runs, is_cut_short: listing.is_cut_short, unreadable })
    }
}

/// What all the reports of one run have in common, and no other run's has.
pub(super) fn run_identity(report: &Report) -> (String, String, u64, Option<String>) {
    let Report { instance_id, boot_id, started_at_ms, parent, .. } = report;
    (instance_id.clone(), boot_id.clone(), *started_at_ms, parent.clone())
}

fn parse(mut entry: Entry) -> Option<LoggedRun> {
    restore_integers(&mut entry.json_payload);
    let report = serde_json::from_value(entry.json_payload).ok()?;
    let mut instance = entry.labels.remove(INSTANCE_LABEL)?;
    reports::make_safe_to_show(&mut instance);
    let report = reports::made_safe(report, OUTPUT_LINES);
    Some(LoggedRun { instance, logged_at: entry.timestamp, report })
}

/// Cloud Logging keeps every number of a payload as a double, and may spell 1200 as `1200.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().map(|number| number as u64).into(),
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        _ => {}
    }
}
