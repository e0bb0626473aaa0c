//! The step that installs packages.

mod apt;
mod dnf;
mod locks;
mod openpgp;
mod repository;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::{BundleStage, Digest, OsFamily, PackageSet, Packages};

use super::owed::{Debt, Owed};
use super::probe;
use super::units::{self, Start};
use crate::{Change, Finished, Host, Machine, disk};

/// How long a mirror or a race for a lock is retried.
const RETRY_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Absent,
    /// Unpacked, or cut off while being set up.
    Partial,
    Installed,
}

/// Why one attempt at an installation failed.
struct Setback {
    reason: String,
    may_pass: bool,
}

pub fn install_packages(host: &dyn Host, step_id: &str, packages: &Packages) -> Result<Change> {
    let begun = host.state_folder().join(format!("installing-{}", Digest::of(step_id).short()));
    let set = packages.sets.iter().find(|set| suits(host.machine(), set));
    let cut_off = match set {
        Some(set) if begun.exists() => {
            presence(host, &set.names)?.iter().any(|&found| found != Presence::Absent)
        }
        _ => false,
    };
    let owed = Owed::of(host);
    let change = if cut_off || is_needed(host, packages, set)? {
        let set = set.with_context(|| {
            let (os, version) = (host.machine().os_id(), host.machine().os_version());
            format!("no packages are known for {os} {version}: use Debian, Ubuntu, Rocky or RHEL")
        })?;
        disk::write_bytes(&begun, step_id.as_bytes(), &Default::default())?;
        install(host, set).with_context(|| format!("cannot install {}", set.names.join(", ")))?;
        if !packages.then_start.is_empty() && host.stage() == BundleStage::Boot {
            owed.add(Debt::Reload)?;
            let names: Vec<_> = packages.then_start.iter().map(String::as_str).collect();
            if let Start::NotYet(reason) = units::start(host, &names)? {
                host.log(&reason);
            }
        }
        if packages.then_reboot && host.stage() == BundleStage::Boot {
            owed.add(Debt::Reboot)?;
        }
        Change::Changed
    } else {
        Change::Unchanged
    };
    disk::remove_file(&begun)?;
    if packages.then_reboot && owed.has(Debt::Reboot) {
        host.request_reboot();
    }
    Ok(change)
}

pub fn is_installed(host: &dyn Host, name: &str) -> Result<bool> {
    Ok(presence(host, &[name.to_owned()])? == [Presence::Installed])
}

fn is_needed(host: &dyn Host, packages: &Packages, set: Option<&PackageSet>) -> Result<bool> {
    for refusal in &packages.refuse {
        if probe::holds(host, &refusal.when)? {
            bail!("{}", refusal.because);
        }
    }
    if let Some(unless) = &packages.unless
        && probe::holds(host, unless)?
    {
        return Ok(false);
    }
    set.map_or(Ok(true), |set| Ok(!missing(host, set)?.is_empty()))
}

fn suits(machine: &Machine, set: &PackageSet) -> bool {
    let kin = machine.os_release("ID_LIKE").unwrap_or_default().split_whitespace();
    let mut ids = kin.chain([machine.os_id()]);
    machine.os_family() == Some(set.os_family)
        && set.base.as_ref().is_none_or(|base| ids.any(|id| base.matches(id, machine.os_version())))
}

fn presence(host: &dyn Host, names: &[String]) -> Result<Vec<Presence>> {
    match host.machine().os_family() {
        Some(OsFamily::Debian) => apt::presence(names),
        Some(OsFamily::Rhel) => dnf::presence(host, names),
        None => Ok(vec![Presence::Absent; names.len()]),
    }
}

fn missing<'a>(host: &dyn Host, set: &'a PackageSet) -> Result<Vec<&'a str>> {
    let found = set.names.iter().zip(presence(host, &set.names)?);
    Ok(found.filter(|(_, found)| *found != Presence::Installed).map(|(name, _)| &**name).collect())
}

fn install(host: &dyn Host, set: &PackageSet) -> Result<()> {
    let mut added = repository::Added::default();
    for repository in &set.repositories {
        added.add(host, repository)?;
    }
    match set.os_family {
        OsFamily::Debian => apt::install(host, &set.names, added.lists())?,
        OsFamily::Rhel => dnf::install(host, &[], &set.names)?,
    }
    let missing = missing(host, set)?.join(", ");
    ensure!(missing.is_empty(), "the package manager succeeded without installing {missing}");
    added.keep();
    Ok(())
}

/// Repeats `attempt`, which is told whether it is a retry, while its setbacks may pass.
fn persist(
    host: &dyn Host,
    mut attempt: impl FnMut(bool) -> Result<Option<Setback>>,
) -> Result<()> {
    let patience = host.patience(RETRY_PATIENCE);
    let (mut first_failure, mut pause) = (None, Duration::from_secs(1));
    while let Some(Setback { reason, may_pass }) = attempt(first_failure.is_some())? {
        ensure!(may_pass, "{reason}");
        let left =
            patience.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
        ensure!(!left.is_zero(), "{reason} (retried for {} s)", patience.as_secs());
        host.log(&format!("will try again: {reason}"));
        // The jitter keeps a cluster's nodes from returning to a mirror together.
        host.sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(left))?;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Ok(())
}

/// The last few lines that start with one of `marks`, or else the very last.
fn complaint(finished: &Finished, marks: &[&str]) -> String {
    let output = finished.stdout_text();
    let lines = output.lines().map(str::trim);
    let mut marked: Vec<_> =
        lines.clone().filter(|line| marks.iter().any(|mark| line.starts_with(mark))).collect();
    marked.dedup();
    match marked.len() {
        0 => lines.rev().find(|line| !line.is_empty()).unwrap_or("no output").to_owned(),
        count => marked[count.saturating_sub(4)..].join("; "),
    }
}

fn mentions(finished: &Finished, phrases: &[&str]) -> bool {
    let output = finished.stdout_text();
    phrases.iter().any(|phrase| output.contains(phrase))
}
