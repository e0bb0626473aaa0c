//! This boot's runs, and what they add up to.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::report::{Report, State, Status};
use bootpack_bundle::{BundleKey, BundleStage, Digest, Location};
use bootpack_runners::codes::STATE_UNUSABLE;
use bootpack_runners::{RunName, disk};

use super::event::Event;
use super::run::Run;
use crate::append_file::{self, to_line};
use crate::identity::BootId;
use crate::{clock, files, paths};

const LOG_TAIL: &str = "tail";

/// As it was written, whether or not its executor is still alive.
pub fn read(path: &Path) -> Result<Option<Run>> {
    let read = || {
        let bytes = disk::read_if_present(path)?.unwrap_or_default();
        anyhow::Ok(Run::latest(&append_file::parse(&bytes)?.values))
    };
    read().with_code(STATE_UNUSABLE, || format!("cannot read {}", path.display()))
}

/// A run whose executor has died is returned as failed.
fn read_current(path: &Path) -> Result<Option<Run>> {
    let mut known_dead = None;
    while let Some(mut run) = read(path)? {
        if run.report().state != State::Running {
            let tail = fs::read(paths::control(run.name(), LOG_TAIL)).unwrap_or_default();
            run.began
                .report
                .log_tail
                .extend(serde_json::from_slice::<Vec<String>>(&tail).unwrap_or_default());
            return Ok(Some(run));
        } else if run.began.executor.is_alive() {
            let report = &mut run.began.report;
            report.duration_ms = clock::now_ms().saturating_sub(report.started_at_ms);
            if let Some(step) = report.steps.last_mut().filter(|_| report.step.is_some()) {
                step.duration_ms = report.duration_ms.saturating_sub(step.start_ms);
            }
            return Ok(Some(run));
        } else if known_dead == Some(run.began.executor) {
            return Ok(Some(run.closed()));
        }
        // It may have finished since the file was read, so read it once more.
        known_dead = Some(run.began.executor);
    }
    Ok(None)
}

/// In the order they started, without the one named `except`.
pub fn runs(except: Option<&RunName>) -> Result<Vec<Run>> {
    let skipped = except.map(paths::record);
    let is_record =
        |path: &PathBuf| files::has_extension(path, &["jsonl"]) && Some(path) != skipped.as_ref();
    let list = || disk::entries(paths::RECORDS).filter(is_record).collect::<Vec<_>>();
    let mut runs = Vec::new();
    // A run's record gets a new name once its bundle is known, and must be seen under one of the two.
    let (mut listed, mut again) = (Vec::new(), list());
    while listed != again {
        runs = again
            .iter()
            .filter_map(|path| read_current(path).transpose())
            .collect::<Result<_>>()?;
        (listed, again) = (again, list());
    }
    // In a container, /run may outlast the kernel.
    let boot = BootId::current();
    runs.retain(|run: &Run| run.report().boot_id == boot.0);
    runs.sort_by_cached_key(|run| run.report().started_at_ms);
    Ok(runs)
}

pub fn status(except: Option<&RunName>) -> Result<Status> {
    let mut runs: Vec<_> = runs(except)?.into_iter().map(Run::into_report).collect();
    runs.extend(disk::entries(paths::STUB_FAILURES).filter_map(|path| stub_failure(&path)));
    runs.sort_by_cached_key(|run| run.started_at_ms);
    let any = |state: &State| runs.iter().any(|run| run.state == *state);
    let state =
        [State::Rebooting, State::Running, State::Failed, State::Succeeded].into_iter().find(any);
    Ok(Status { state: state.unwrap_or(State::NotStarted), runs })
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
        boot_id: BootId::current().0,
        booted_at_ms: clock::booted_at_ms(),
        started_at_ms: clock::now_ms(),
        duration_ms: 0,
        step: None,
        error: None,
        log_tail: Vec::new(),
        step_count: 0,
        steps: Vec::new(),
        error_code: None,
    }
}

/// The stub names the file after the bundle's digest, and ends its one line with the error's code.
fn stub_failure(path: &Path) -> Option<Report> {
    let digest: Digest = path.file_name()?.to_str()?.parse().ok()?;
    let bundle = BundleKey { deployment: "unknown".to_owned(), name: digest.short(), role: None };
    let line = stub_message(path);
    let coded = line.strip_suffix(']').and_then(|line| line.rsplit_once(" ["));
    let (error, error_code) =
        coded.map_or((&*line, None), |(error, code)| (error, Some(code.to_owned())));
    let failed_at =
        path.symlink_metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    let (state, error, started_at_ms) =
        (State::Failed, Some(error.to_owned()), clock::millis(failed_at));
    Some(Report { state, error, error_code, started_at_ms, ..blank_report(bundle, digest) })
}

fn stub_message(path: &Path) -> String {
    disk::read_text(path).unwrap_or_default().trim().to_owned()
}

/// Ends the record of a run whose executor is dead.
pub fn close(run: &Run) {
    let began = Event::Began(Box::new(run.clone().closed().began));
    let ended = run.closing_events().pop();
    let lines: Vec<_> =
        [began].into_iter().chain(ended).flat_map(|event| to_line(&event)).collect();
    let _ = files::write_for_this_boot(
        &paths::record(run.name()),
        &[append_file::FORMAT_LINE, &lines].concat(),
        0o644,
    );
}

/// Any user can read a record, so the end of a failed step's output is kept apart from it.
pub(super) fn write_log_tail(run: &RunName, lines: &[String]) {
    if !lines.is_empty() {
        let _ = files::write_for_this_boot(&paths::control(run, LOG_TAIL), &to_line(&lines), 0o600);
    }
}

pub(super) fn remove_log_tail(run: &RunName) {
    files::remove_for_this_boot(&paths::control(run, LOG_TAIL));
}

/// Removes the records of ended runs for which `is_superseded` holds.
pub fn forget(except: &RunName, is_superseded: impl Fn(&Run) -> bool) {
    for run in runs(Some(except)).unwrap_or_default() {
        if run.report().state != State::Running && is_superseded(&run) {
            files::remove_for_this_boot(&paths::record(run.name()));
        }
    }
}

/// Removes what stubs said about not getting their executable from `store`.
pub fn forget_stub_failures(store: &Location) {
    let is_about_store = |path: &PathBuf| stub_message(path).contains(&format!(" {store}/blobs/"));
    files::remove_all(disk::entries(paths::STUB_FAILURES).filter(is_about_store));
}
