//! The step that installs packages.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, Digest, PackageSet, Packages, bail_with};

use super::{Applied, Check, StepKind, Undone};
use crate::codes::{PACKAGES_FAILED, PACKAGES_UNSUITABLE};
use crate::step::pending::{Pending, Task};
use crate::system::packages::{self, Presence, sources};
use crate::system::probe;
use crate::system::systemd::{self, Start};
use crate::{Machine, StepContext, disk};

impl StepKind for Packages {
    type UndoRecord = ();

    fn check(&self, step: &StepContext) -> Result<Check> {
        Ok(if unfinished_mark(step).exists() {
            Check::Differs("an installation was cut off".to_owned())
        } else if let Some(repair) = sources::next_repair(step.machine) {
            Check::Differs(format!("bootpack has to {repair}"))
        } else if is_needed(self, step)? {
            Check::Differs("packages are missing".to_owned())
        } else if awaits_reboot(self, step) {
            Check::Differs("the machine has not rebooted since the installation".to_owned())
        } else {
            Check::InPlace
        })
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        // This covers other steps' repositories too, since a clash anywhere stops apt.
        let repaired = sources::repair(step.machine, step.supervisor)
            .with_code(PACKAGES_FAILED, || "cannot update the lists of repositories")?;
        let installs = was_cut_off(self, step)? || is_needed(self, step)?;
        if installs {
            install(self, step)?;
        }
        disk::remove_file(&unfinished_mark(step))?;
        Ok(match installs {
            _ if awaits_reboot(self, step) => Applied::NeedsReboot,
            true => Applied::Changed,
            false => repaired.into(),
        })
    }

    fn undo_records(&self) -> Vec<()> {
        vec![()]
    }

    /// Packages are never removed, since other software may have come to depend on them.
    fn undo((): &(), step: &StepContext) -> Result<Undone> {
        Ok(Undone::Kept(format!(
            "the packages of {} stay, although its option is no longer set",
            step.id
        )))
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

fn awaits_reboot(wanted: &Packages, step: &StepContext) -> bool {
    wanted.then_reboot && Pending::of(step).has(Task::Reboot)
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
        Pending::of(step).add(Task::Reload)?;
        let names: Vec<_> = wanted.then_start.iter().map(String::as_str).collect();
        if let Start::NotYet(reason) = systemd::start(step, &names)? {
            step.supervisor.log(&reason);
        }
    }
    if wanted.then_reboot {
        Pending::of(step).add(Task::Reboot)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
