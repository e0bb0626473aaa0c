//! Installing packages with apt or dnf.

pub mod apt;
pub mod attempts;
pub mod deb;
pub mod dnf;
pub mod dpkg;
pub mod holds;
pub mod input_file;
mod keys;
pub mod locks;
pub mod lockstep;
pub mod offers;
pub mod openpgp;
mod placeholders;
mod presence;
pub mod recorded;
pub mod refresh;
mod repository;
pub mod rpm;
pub mod sources;
pub mod versions;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bootpack_bundle::{OsFamily, PackageSet};
pub use presence::Presence;

use crate::StepContext;

pub fn is_installed(step: &StepContext, name: &str) -> Result<bool> {
    Ok(presence(step, &[name.to_owned()])? == [Presence::Installed])
}

pub fn presence(step: &StepContext, names: &[String]) -> Result<Vec<Presence>> {
    match step.machine.os_family() {
        Some(OsFamily::Debian) => apt::presence(step.machine, names),
        Some(OsFamily::Rhel) => rpm::presence(step, names),
        None => Ok(vec![Presence::Absent; names.len()]),
    }
}

pub fn missing<'a>(step: &StepContext, set: &'a PackageSet) -> Result<Vec<&'a str>> {
    let found = set.names.iter().zip(presence(step, &set.names)?);
    Ok(found.filter(|(_, found)| *found != Presence::Installed).map(|(name, _)| &**name).collect())
}

pub fn install(step: &StepContext, set: &PackageSet) -> Result<()> {
    let mut added = repository::Added::default();
    for repository in &set.repositories {
        added.add(step, repository, &missing(step, set)?)?;
    }
    match set.os_family {
        OsFamily::Debian => install_with_apt(step, &[], &set.names, added.files())?,
        OsFamily::Rhel => dnf::install(step, &dnf::requiring(added.dnf_ids()), &set.names)?,
    }
    let missing = missing(step, set)?.join(", ");
    ensure!(missing.is_empty(), "the package manager succeeded without installing {missing}");
    added.keep();
    Ok(())
}

/// `None` if the package is not installed.
pub fn version(step: &StepContext, name: &str) -> Result<Option<String>> {
    Ok(match step.machine.os_family() {
        Some(OsFamily::Debian) => {
            dpkg::Status::read(step.machine)?.present(name).map(|package| package.version.clone())
        }
        Some(OsFamily::Rhel) => {
            rpm::installed(step)?.into_iter().find(|it| it.name == name).map(|it| it.version)
        }
        None => None,
    })
}

/// Moves an installed package up or down to this version.
pub fn reach_version(step: &StepContext, name: &str, version: &str) -> Result<()> {
    let targets = match step.machine.os_family() {
        Some(OsFamily::Rhel) => vec![format!("{name}-{version}")],
        _ => lockstep::with_companions(step, vec![format!("{name}={version}")])?,
    };
    replace(step, &targets, &[])
}

/// Replaces installed packages by these files or versions, in one transaction. apt may remove those
/// of `removable` that are in the way.
pub fn replace(step: &StepContext, names: &[String], removable: &[String]) -> Result<()> {
    if step.machine.os_family() == Some(OsFamily::Rhel) {
        return dnf::install(step, &[], names);
    }
    // With `--only-upgrade`, a package that came as a dependency still counts as one.
    let mut options = vec![apt::ALLOW_DOWNGRADES, "--only-upgrade"];
    holds::without_own(step, || {
        if !removable.is_empty() {
            let trial =
                apt::changing("install").arg("--simulate").args(&options).arg("--").args(names);
            let trial = step.supervisor.run(&trial.captured())?.stdout_text();
            let removed =
                trial.lines().filter_map(|line| line.strip_prefix("Remv ")?.split(' ').next());
            let removed = Vec::from_iter(removed.map(str::to_owned));
            if !removed.is_empty() && removed.iter().all(|name| removable.contains(name)) {
                options.push("--remove");
            }
        }
        install_with_apt(step, &options, names, &[])
    })
}

fn install_with_apt(
    step: &StepContext,
    options: &[&str],
    names: &[String],
    added_lists: &[PathBuf],
) -> Result<()> {
    attempts::retry(step, |is_retry| {
        let repairing = apt::take_turn(step)?;
        let failed_refresh = refresh::unless_fresh(step, added_lists, is_retry)?;
        let install = apt::changing("install").arg("--no-remove").args(options);
        let install = install.args(repairing.then_some("--fix-broken"));
        let installed = step.supervisor.run(&install.arg("--").args(names))?;
        Ok(apt::failure(&installed, failed_refresh.as_ref()))
    })
}
