//! This boot's runs, and what they add up to.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use anyhow::{Context, Result};
use bootpack_bundle::report::{Report, State, Status};
use bootpack_bundle::{BundleKey, BundleStage, Digest};

use super::{Run, event};
use crate::{clock, paths};

pub fn record_path(name: &str) -> PathBuf {
    format!("{}/{name}.jsonl", paths::RECORDS).into()
}

/// As it was written, whether or not its executor is still alive.
pub fn read(path: &Path) -> Result<Option<Run>> {
    let context = || format!("cannot read {}", path.display());
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => {
            Ok(Run::latest(&event::parse(&bytes.with_context(context)?).with_context(context)?))
        }
    }
}

fn read_settled(path: &Path) -> Result<Option<Run>> {
    let mut known_dead = None;
    while let Some(mut run) = read(path)? {
        if run.report().state != State::Running {
            return Ok(Some(run));
        } else if run.executor().is_some_and(|executor| executor.is_alive()) {
            let report = &mut run.0.report;
            report.duration_ms = clock::now_ms().saturating_sub(report.started_at_ms);
            if let Some(step) = report.steps.last_mut().filter(|_| report.step.is_some()) {
                step.duration_ms = report.duration_ms.saturating_sub(step.start_ms);
            }
            return Ok(Some(run));
        } else if known_dead.as_ref() == Some(&run.0.executor) {
            return Ok(Some(run.closed()));
        }
        // It may have finished between the read and the look.
        known_dead = Some(run.0.executor);
    }
    Ok(None)
}

/// In the order they started, without the one named `except`.
pub fn runs(except: Option<&str>) -> Result<Vec<Run>> {
    let skipped = except.map(record_path);
    let list = || {
        let is_record = |path: &PathBuf| {
            path.extension() == Some("jsonl".as_ref()) && Some(path) != skipped.as_ref()
        };
        paths::entries(paths::RECORDS).filter(is_record).collect::<Vec<_>>()
    };
    let mut runs = Vec::new();
    // A run changes its record's name once it knows its bundle, and must not slip between the two.
    let (mut listed, mut again) = (Vec::new(), list());
    while listed != again {
        runs = again
            .iter()
            .filter_map(|path| read_settled(path).transpose())
            .collect::<Result<_>>()?;
        (listed, again) = (again, list());
    }
    // In a container, /run may outlast the kernel.
    let boot_id = clock::boot_id();
    runs.retain(|run: &Run| run.report().boot_id == boot_id);
    runs.sort_by_cached_key(|run| run.report().started_at_ms);
    Ok(runs)
}

pub fn status(except: Option<&str>) -> Result<Status> {
    let runs = runs(except)?;
    let mut reports: Vec<_> = runs.into_iter().map(|run| run.0.report).collect();
    reports.extend(paths::entries(paths::STUB_FAILURES).filter_map(|path| stub_failure(&path)));
    reports.sort_by_cached_key(|report| report.started_at_ms);
    let any = |state: &State| reports.iter().any(|report| report.state == *state);
    let state =
        [State::Rebooting, State::Running, State::Failed, State::Succeeded].into_iter().find(any);
    Ok(Status { state: state.unwrap_or(State::NotStarted), runs: reports })
}

/// A report of a run that has only just begun.
pub fn blank_report(bundle: BundleKey, digest: Digest) -> Report {
    Report {
        bundle,
        digest,
        stage: BundleStage::Boot,
        parent: None,
        state: State::Running,
        instance_id: String::new(),
        boot_id: clock::boot_id(),
        booted_at_ms: clock::booted_at_ms(),
        started_at_ms: clock::now_ms(),
        duration_ms: 0,
        step: None,
        error: None,
        log_tail: Vec::new(),
        step_count: 0,
        steps: Vec::new(),
    }
}

/// The stub names the file after the bundle's digest, which is all that it knows of it.
fn stub_failure(path: &Path) -> Option<Report> {
    let digest: Digest = path.file_name()?.to_str()?.parse().ok()?;
    let bundle = BundleKey { deployment: "unknown".to_owned(), name: digest.short(), role: None };
    let error = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().to_owned();
    let failed_at = path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    let started_at_ms = clock::millis(failed_at);
    Some(Report {
        state: State::Failed,
        error: Some(error),
        started_at_ms,
        ..blank_report(bundle, digest)
    })
}

/// Removes the records of ended runs for which `is_superseded` holds.
pub fn forget(except: &str, is_superseded: impl Fn(&Run) -> bool) {
    for run in runs(Some(except)).unwrap_or_default() {
        if run.report().state != State::Running && is_superseded(&run) {
            let _ = fs::remove_file(record_path(run.name()));
        }
    }
}

/// Removes what stubs said about not getting their binary from `store`.
pub fn forget_stub_failures(store: &str) {
    for path in paths::entries(paths::STUB_FAILURES) {
        if fs::read_to_string(&path).is_ok_and(|error| error.contains(&format!(" {store}/blobs/")))
        {
            let _ = fs::remove_file(path);
        }
    }
}
