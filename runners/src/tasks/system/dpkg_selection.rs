//! The `dpkg_selections` module.

use anyhow::{Context, Result};
use bootpack_bundle::task::system::DpkgSelection;

use crate::system::packages::attempts::retry;
use crate::system::packages::dpkg::Status;
use crate::system::packages::{apt, locks};
use crate::{Change, StepContext};

pub fn difference(wanted: &DpkgSelection, step: &StepContext) -> Result<Option<String>> {
    let (status, name) = (Status::read(step.machine)?, &wanted.name);
    let package = status.native().find(|package| package.name == *name);
    let found = &package.with_context(|| format!("dpkg knows no package {name}"))?.selection;
    Ok((*found != wanted.selection).then(|| format!("the selection of {name} is {found}")))
}

pub fn apply(wanted: &DpkgSelection, step: &StepContext) -> Result<Change> {
    if difference(wanted, step)?.is_none() {
        return Ok(Change::Unchanged);
    }
    let script = r#"printf '%s %s\n' "$1" "$2" | dpkg --set-selections"#;
    let set =
        apt::unattended("/bin/sh").args(["-c", script, "sh", &wanted.name, &wanted.selection]);
    retry(step, |_| {
        locks::wait_for(step, &locks::APT)?;
        Ok(apt::failure(&step.supervisor.run(&set)?, None))
    })?;
    Ok(Change::Changed)
}
