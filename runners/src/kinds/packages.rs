//! The step that installs packages.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, Digest, PackageSet, Packages, bail_with};

use super::StepKind;
use crate::codes::{PACKAGES_FAILED, PACKAGES_UNSUITABLE};
use crate::effects::{Effects, Reach};
use crate::owed::Debt;
use crate::system::packages::{self, Presence, sources};
use crate::system::probe;
use crate::system::systemd::{self, Start};
use crate::{Machine, Pass, StepContext, disk};

impl StepKind for Packages {
    /// Packages are never removed, since other software may have come to depend on them.
    fn effects(&self, _: &Machine) -> Effects {
        Effects {
            reach: Reach::System,
            stays: vec!["what it installed".to_owned()],
            ..Effects::default()
        }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let step = pass.step;
        // This covers other steps' repositories too, since a clash anywhere stops apt.
        if let Some(repair) = sources::next_repair(step.machine) {
            pass.needs(format_args!("bootpack has to {repair}"))?;
            sources::repair(step.machine, step.supervisor)
                .with_code(PACKAGES_FAILED, || "cannot update the lists of repositories")?;
        }
        if was_cut_off(self, step)? {
            pass.needs("an installation was cut off")?;
        } else if is_needed(self, step)? {
            pass.needs("packages are missing")?;
        } else {
            return Ok(());
        }
        install(self, step)?;
        disk::remove_file(&unfinished_mark(step)).map(drop)
    }
}

/// This file exists from the start of an installation until all that follows it is done.
fn unfinished_mark(step: &StepContext) -> PathBuf {
    step.state_folder().join(format!("installing-{}", Digest::of(step.id).short()))
}

fn was_cut_off(wanted: &Packages, step: &StepContext) -> Result<bool> {
    match suitable_set(wanted, step.machine) {
        Some(set) if unfinished_mark(step).exists() => {
            Ok(packages::presence(step, &set.names)?.iter().any(|&found| found != Presence::Absent))
        }
        _ => Ok(false),
    }
}

fn is_needed(wanted: &Packages, step: &StepContext) -> Result<bool> {
    for refusal in &wanted.refuse {
        if probe::holds(step, &refusal.when)? {
            bail_with!(PACKAGES_UNSUITABLE, "{}", refusal.because);
        }
    }
    if let Some(unless) = &wanted.unless
        && probe::holds(step, unless)?
    {
        return Ok(false);
    }
    suitable_set(wanted, step.machine)
        .map_or(Ok(true), |set| Ok(!packages::missing(step, set)?.is_empty()))
}

fn suitable_set<'a>(wanted: &'a Packages, machine: &Machine) -> Option<&'a PackageSet> {
    wanted.sets.iter().find(|set| {
        let related = machine.os_release("ID_LIKE").unwrap_or_default().split_whitespace();
        let mut ids = related.chain([machine.os_id()]);
        machine.os_family() == Some(set.os_family)
            && set
                .base
                .as_ref()
                .is_none_or(|base| ids.any(|id| base.matches(id, machine.os_version())))
    })
}

fn install(wanted: &Packages, step: &StepContext) -> Result<()> {
    let set = suitable_set(wanted, step.machine).with_code(PACKAGES_UNSUITABLE, || {
        let (os, version) = (step.machine.os_id(), step.machine.os_version());
        format!("no packages are known for {os} {version}: use Debian, Ubuntu, Rocky or RHEL")
    })?;
    disk::write_bytes(&unfinished_mark(step), step.id.as_bytes(), &Default::default())?;
    packages::install(step, set)
        .with_code(PACKAGES_FAILED, || format!("cannot install {}", set.names.join(", ")))?;
    if step.stage == BundleStage::Image {
        return Ok(());
    }
    if !wanted.then_start.is_empty() {
        step.owed.add(&[Debt::Reload])?;
        let names: Vec<_> = wanted.then_start.iter().map(String::as_str).collect();
        if let Start::NotYet(reason) = systemd::start(step, &names)? {
            step.supervisor.log(&reason);
        }
    }
    if wanted.then_reboot {
        step.owed.add(&[Debt::Reboot(step.id.to_owned())])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
