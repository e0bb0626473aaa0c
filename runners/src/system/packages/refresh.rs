//! Putting off the refresh of apt's package lists that a task asks for, until something needs them.
//!
//! A request is kept in memory. An update, or a run that resumes after a reboot, may not take the
//! task again, so a file also records that the bundle has such a task.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Hasher, locked};

use super::attempts::{FailedAttempt, mentions, retry};
use super::sources::apt::{FOLDER, MAIN_LIST};
use super::{apt, locks};
use crate::codes::PACKAGES_FAILED;
use crate::{Finished, Machine, StepContext, disk};

const LISTS_FOLDER: &str = "/var/lib/apt/lists";
/// Some systems have apt touch this after each refresh.
const SUCCESS_STAMP: &str = "/var/lib/apt/periodic/update-success-stamp";
const READERS_OF_LISTS: [&[u8]; 4] = [b"apt", b"apt-get", b"apt-cache", b"aptitude"];
const LASTING_ERRORS: [&str; 2] = ["is not signed", "does not have a Release file"];

static THIS_RUN: Mutex<ThisRun> =
    Mutex::new(ThisRun { request: None, is_decided: false, fresh_for: None });

struct ThisRun {
    request: Option<Request>,
    /// Whether a task or a refresh of this run has settled what is owed, so that the file has no say.
    is_decided: bool,
    /// The sources of the last refresh, unless a script or command has run since.
    fresh_for: Option<Digest>,
}

struct Request {
    sources: Digest,
    must_succeed: bool,
}

fn this_run() -> MutexGuard<'static, ThisRun> {
    locked(&THIS_RUN)
}

pub fn lists_folder(step: &StepContext) -> PathBuf {
    step.downloads.apt_lists().unwrap_or_else(|| step.machine.path(LISTS_FOLDER))
}

/// Asks for lists that are at most this old.
pub fn request(step: &StepContext, oldest_seconds: u64, must_succeed: bool) -> Result<()> {
    let changed_at = |path| step.machine.path(path).metadata()?.modified();
    let age = changed_at(SUCCESS_STAMP).or_else(|_| changed_at(LISTS_FOLDER)).ok();
    let age = age.and_then(|time| time.elapsed().ok());
    let (sources, mut run) = (sources(step.machine), this_run());
    run.is_decided = true;
    if age.is_none_or(|age| age.as_secs() >= oldest_seconds) && run.fresh_for != Some(sources) {
        let earlier = run.request.take().is_some_and(|it| it.must_succeed && it.sources == sources);
        run.request = Some(Request { sources, must_succeed: must_succeed || earlier });
    }
    disk::write_bytes(&request_file(step), b"", &Default::default()).map(drop)
}

/// Makes the refresh that is owed, or the first one on this machine. Returns it if it failed and
/// the installation should be tried anyway.
pub fn before_installing(step: &StepContext, is_retry: bool) -> Result<Option<Finished>> {
    let is_list = |file: PathBuf| file.to_string_lossy().contains("_Packages");
    let has_lists = disk::entries(lists_folder(step)).any(is_list);
    // A rollback puts a source back without its task, which would have refreshed the lists.
    let is_live = step.claims.borrow().rules.is_live;
    let is_stale = !record_file(step).exists() || is_live && has_other_sources(step);
    match is_retry || is_owed(step) || !has_lists || is_stale {
        true => make_requested(step),
        false => Ok(None),
    }
}

/// Makes the refresh that is owed before a script or command with this text, if that names apt or
/// if the lists have never been fetched from the present sources.
pub fn before_program(step: &StepContext, text: &[u8]) -> Result<()> {
    let is_requested = this_run().request.is_some();
    if is_owed(step) {
        let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_/".contains(byte));
        let names_apt = words.any(|word| {
            word.rsplit(|&byte| byte == b'/')
                .next()
                .is_some_and(|it| READERS_OF_LISTS.contains(&it))
        });
        if names_apt || is_requested && has_other_sources(step) {
            make_requested(step).with_code(
                PACKAGES_FAILED,
                || "cannot refresh the package lists, as an earlier task asked",
            )?;
        }
    }
    this_run().fresh_for = None;
    Ok(())
}

/// Refreshes the lists that this run has not just refreshed. `added` are the files of sources that
/// the step has written. Returns the refresh that failed, if one did.
pub fn unless_fresh(
    step: &StepContext,
    added: &[PathBuf],
    is_retry: bool,
) -> Result<Option<Finished>> {
    if is_retry || this_run().fresh_for != Some(sources_without(step.machine, added)) {
        return attempt(step);
    }
    for list in added {
        let only = apt::update().arg(format!("-oDir::Etc::SourceList={}", list.display()));
        let only = only.args(["-oDir::Etc::SourceParts=-", "-oAPT::Get::List-Cleanup=0"]);
        let finished = apt::run_update(only, step)?;
        if !finished.succeeded() {
            return Ok(Some(finished));
        }
    }
    this_run().fresh_for = Some(sources(step.machine));
    Ok(None)
}

/// Refreshes the lists, and fails unless every source could be read.
pub fn now(step: &StepContext) -> Result<()> {
    retry(step, |_| Ok(attempt(step)?.as_ref().and_then(failure)))
}

/// A source that is down may come back. One that does not exist, or a missing key, will not.
pub fn failure(refresh: &Finished) -> Option<FailedAttempt> {
    let is_lasting = mentions(&refresh.stdout_text(), &LASTING_ERRORS);
    let failure = apt::failure(refresh, None)?;
    Some(FailedAttempt { is_temporary: failure.is_temporary && !is_lasting, ..failure })
}

/// Whether the lists were last fetched from other sources than the present ones, or never.
fn has_other_sources(step: &StepContext) -> bool {
    fs::read_to_string(record_file(step)).unwrap_or_default() != sources(step.machine).to_string()
}

fn is_owed(step: &StepContext) -> bool {
    let run = this_run();
    run.request.is_some() || !run.is_decided && request_file(step).exists()
}

fn make_requested(step: &StepContext) -> Result<Option<Finished>> {
    let request = this_run().request.take();
    this_run().is_decided = true;
    // A source that was added after the request may still lack its key, and Ansible, which would
    // have refreshed before that, would not have failed.
    if request.is_some_and(|it| it.must_succeed && it.sources == sources(step.machine)) {
        return now(step).map(|()| None);
    }
    let failed = attempt(step)?;
    if failed.is_some() {
        step.supervisor.warn("not all of apt's package lists could be refreshed");
    }
    Ok(failed)
}

fn attempt(step: &StepContext) -> Result<Option<Finished>> {
    locks::wait_for(step, &locks::APT)?;
    let sources = sources(step.machine);
    let finished = apt::run_update(apt::update(), step)?;
    if !finished.succeeded() {
        return Ok(Some(finished));
    }
    *this_run() = ThisRun { request: None, is_decided: true, fresh_for: Some(sources) };
    disk::write_bytes(&record_file(step), sources.to_string().as_bytes(), &Default::default())?;
    Ok(None)
}

/// A digest of all that decides which lists apt fetches.
fn sources(machine: &Machine) -> Digest {
    sources_without(machine, &[])
}

fn sources_without(machine: &Machine, left_out: &[PathBuf]) -> Digest {
    let mut files =
        Vec::from_iter(disk::entries(machine.path(FOLDER)).filter(|file| !left_out.contains(file)));
    files.sort();
    let mut hasher = Hasher::default();
    for file in
        files.into_iter().chain([MAIN_LIST, "/var/lib/dpkg/arch"].map(|it| machine.path(it)))
    {
        hasher.update(file.as_os_str().as_encoded_bytes());
        hasher.update(&fs::read(file).unwrap_or_default());
    }
    hasher.finish()
}

fn request_file(step: &StepContext) -> PathBuf {
    step.state_folder().join("apt-refresh-asked")
}

/// Holds the [`sources`] of the last refresh that succeeded.
fn record_file(step: &StepContext) -> PathBuf {
    step.state_folder().join("apt-refreshed")
}
