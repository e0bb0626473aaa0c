//! The `dpkg_selections` module.

use anyhow::Result;
use bootpack_bundle::task::system::DpkgSelection;

use crate::kinds::Check;
use crate::system::packages::attempts::retry;
use crate::system::packages::dpkg::Status;
use crate::system::packages::{apt, locks};
use crate::{Change, StepContext};

pub fn check(wanted: &DpkgSelection, step: &StepContext) -> Result<Check> {
    Ok(match selection(&wanted.name, step)? {
        None => Check::CannotTell("dpkg does not know the package"),
        Some(found) if found == wanted.selection => Check::InPlace,
        Some(found) => Check::Differs(format!("the selection of {} is {found}", wanted.name)),
    })
}

/// As in Ansible, a name that dpkg does not know, such as a virtual package's, counts as a change.
pub fn apply(wanted: &DpkgSelection, step: &StepContext) -> Result<Change> {
    if check(wanted, step)? == Check::InPlace {
        return Ok(Change::Unchanged);
    }
    let script = r#"printf '%s %s\n' "$1" "$2" | dpkg --set-selections"#;
    let set =
        apt::unattended("/bin/sh").args(["-c", script, "sh", &wanted.name, &wanted.selection]);
    retry(step, |_| {
        locks::wait_for(step, &locks::APT)?;
        Ok(apt::failure(&step.supervisor.run(&set)?, None))
    })?;
    if selection(&wanted.name, step)?.is_none() {
        let DpkgSelection { name, selection } = wanted;
        step.supervisor
            .warn(&format!("dpkg knows no package {name}, so `{selection}` has no effect"));
    }
    Ok(Change::Changed)
}

fn selection(name: &str, step: &StepContext) -> Result<Option<String>> {
    let status = Status::read(step.machine)?;
    let package = status.native().find(|package| package.name == name);
    Ok(package.map(|package| package.selection.clone()))
}
