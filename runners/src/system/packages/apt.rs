//! Asking dpkg what is installed, and running apt.

use anyhow::Result;

use super::attempts::{FailedAttempt, error_lines, mentions};
use super::dpkg::Status;
use super::locks;
use super::presence::Presence;
use crate::{Finished, Machine, Program, StepContext, disk};

/// Holds files only while dpkg runs, or after it was cut off.
const JOURNAL_FOLDER: &str = "/var/lib/dpkg/updates";
const CACHES: [&str; 2] = ["/var/cache/apt/pkgcache.bin", "/var/cache/apt/srcpkgcache.bin"];
pub const ALLOW_DOWNGRADES: &str = "--allow-downgrades";
const KEEP_EDITED_CONFIGS: [&str; 2] = ["--force-confdef", "--force-confold"];
const TEMPORARY_ERRORS: [&str; 5] = [
    "Failed to fetch",
    "Could not get lock",
    "Unable to lock",
    "lock was locked",
    "dpkg was interrupted",
];

pub fn presence(machine: &Machine, names: &[String]) -> Result<Vec<Presence>> {
    let status = Status::read(machine)?;
    let find = |name: &String| {
        let mut found = status.packages.iter().filter(|package| package.name == *name);
        found.find(|it| it.presence != Presence::Absent).map_or(Presence::Absent, |it| it.presence)
    };
    Ok(names.iter().map(find).collect())
}

/// Waits for apt's locks, and finishes what dpkg was doing if it was cut off. Returns whether it was.
pub fn take_turn(step: &StepContext) -> Result<bool> {
    locks::wait_for(step, &locks::APT)?;
    let repairing = was_interrupted(step.machine)?;
    if repairing {
        // If this lacks a package that it needs, the next installation fetches that.
        step.supervisor.run(&dpkg().args(["--configure", "-a"]))?;
    }
    Ok(repairing)
}

/// Why apt-get or dpkg failed, if it did.
pub fn failure(finished: &Finished, failed_refresh: Option<&Finished>) -> Option<FailedAttempt> {
    if finished.succeeded() {
        return None;
    }
    // A repository that is down matters only if apt did not get the packages.
    let reached_dpkg = mentions(&finished.stdout_text(), &["Sub-process /usr/bin/dpkg"]);
    let mut failures = failed_refresh.into_iter().filter(|_| !reached_dpkg).chain([finished]);
    let reasons: Vec<_> = failures.clone().map(|run| error_lines(run, &["E:", "dpkg:"])).collect();
    let is_temporary = failures.any(|run| mentions(&run.stdout_text(), &TEMPORARY_ERRORS));
    Some(FailedAttempt { reason: format!("apt-get said: {}", reasons.join("; ")), is_temporary })
}

/// A command of apt-get that installs or removes packages.
pub fn changing(command: &str) -> Program {
    let dpkg_options = KEEP_EDITED_CONFIGS.map(|option| format!("-oDpkg::Options::={option}"));
    apt_get(command).args(["--yes", "-oDpkg::Use-Pty=0"]).args(dpkg_options)
}

pub fn dpkg() -> Program {
    unattended("dpkg").args(KEEP_EDITED_CONFIGS)
}

pub fn update() -> Program {
    apt_get("update").args(["--allow-releaseinfo-change", "-oAPT::Update::Error-Mode=any"])
}

/// Runs an [`update`]. Building apt's caches would be most of its time, and the next one would
/// throw them away, so that is left to the first command that reads the lists.
pub fn run_update(update: Program, step: &StepContext) -> Result<Finished> {
    let finished = step.supervisor.run(&update.arg("-opkgCacheFile::Generate=false"))?;
    for cache in CACHES {
        disk::remove_file(&step.machine.path(cache))?;
    }
    Ok(finished)
}

fn apt_get(command: &str) -> Program {
    unattended("apt-get").args(["--quiet", "-oAcquire::Retries=1", command])
}

pub fn unattended(program: &str) -> Program {
    (Program::new(program).env("LC_ALL", "C.UTF-8").env("LANGUAGE", ""))
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("APT_LISTCHANGES_FRONTEND", "none")
        // Ubuntu's needrestart would restart the service that runs this very script.
        .env("NEEDRESTART_SUSPEND", "1")
}

fn was_interrupted(machine: &Machine) -> Result<bool> {
    Ok(disk::entries(machine.path(JOURNAL_FOLDER)).next().is_some()
        || Status::read(machine)?.packages.iter().any(|it| it.presence == Presence::Partial))
}
