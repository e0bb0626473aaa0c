//! Carries out the modules for packages, services and accounts.
//!
//! Each has an `apply`, and a `check` or `difference`. That changes nothing, reads files where it
//! can, and starts no package manager on a machine that is as the task wants it.

mod accounts;
mod apt;
mod apt_key;
mod apt_offers;
mod apt_repository;
mod apt_wanted;
mod deb;
mod dnf;
mod dpkg_selection;
mod group;
mod input_file;
mod note;
mod rpm;
mod unit;
mod unit_files;
mod unit_undo;
mod user;
mod yum_repository;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::SystemOperation::{self, *};
use bootpack_bundle::{OsFamily, bail_with};
use serde::{Deserialize, Serialize};

use crate::StepContext;
use crate::codes::{ACCOUNT_NOT_CHANGED, PACKAGES_FAILED, PACKAGES_UNSUITABLE};
use crate::kinds::{Applied, Check, StepKind, Undone};

/// The applied state stores these, so a variant's name and form must stay as they are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemUndo {
    Unit(String),
    /// Such as `the user slurm`. Jobs and other software may have come to depend on a package, a
    /// key or an account, so none is taken back.
    Stays(String),
}

impl StepKind for SystemOperation {
    type UndoRecord = SystemUndo;

    fn check(&self, step: &StepContext) -> Result<Check> {
        let found = |difference: Option<String>| difference.map_or(Check::InPlace, Check::Differs);
        let check = match (self, step.machine.os_family()) {
            (Apt(it) | AptOrDnf(it, _), Some(OsFamily::Debian)) => apt::check(it, step),
            (Dnf(it) | AptOrDnf(_, it), Some(OsFamily::Rhel)) => dnf::check(it, step),
            (AptRepository(it), Some(OsFamily::Debian)) => {
                apt_repository::difference(it, step).map(found)
            }
            (AptKey(it), Some(OsFamily::Debian)) => apt_key::check(it, step),
            (DpkgSelection(it), Some(OsFamily::Debian)) => dpkg_selection::check(it, step),
            (YumRepository(it), _) => yum_repository::difference(it, step).map(found),
            (Unit(it), _) => unit::check(it, step),
            (User(it), _) => user::difference(it, step).map(found),
            (Group(it), _) => group::difference(it, step).map(found),
            (
                Apt(_) | Dnf(_) | AptOrDnf(..) | AptRepository(_) | AptKey(_) | DpkgSelection(_),
                _,
            ) => Ok(Check::Differs("the task is for another package manager".to_owned())),
        };
        // What cannot be looked at is not in place, and `apply` then gives the error its code.
        Ok(check.unwrap_or_else(|error| Check::Differs(format!("{error:#}"))))
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let change = match (self, step.machine.os_family()) {
            (Apt(it) | AptOrDnf(it, _), Some(OsFamily::Debian)) => apt::apply(it, step),
            (Dnf(it) | AptOrDnf(_, it), Some(OsFamily::Rhel)) => dnf::apply(it, step),
            (AptRepository(it), Some(OsFamily::Debian)) => apt_repository::apply(it, step),
            (AptKey(it), Some(OsFamily::Debian)) => apt_key::apply(it, step),
            (DpkgSelection(it), Some(OsFamily::Debian)) => dpkg_selection::apply(it, step),
            (YumRepository(it), _) => yum_repository::apply(it, step),
            (Unit(it), _) => return unit::apply(it, step),
            (User(it), _) => user::apply(it, step),
            (Group(it), _) => group::apply(it, step),
            (
                Apt(_) | Dnf(_) | AptOrDnf(..) | AptRepository(_) | AptKey(_) | DpkgSelection(_),
                _,
            ) => {
                let system = step.machine.os_id();
                bail_with!(
                    PACKAGES_UNSUITABLE,
                    "the task is not for the package manager of {system}"
                )
            }
        };
        let code =
            if matches!(self, User(_) | Group(_)) { ACCOUNT_NOT_CHANGED } else { PACKAGES_FAILED };
        let subject = || subject(self).unwrap_or("the packages".to_owned());
        Ok(change.with_code(code, || format!("cannot change {}", subject()))?.into())
    }

    fn undo_records(&self) -> Vec<SystemUndo> {
        Vec::from_iter(match self {
            Unit(it) => it.name.clone().map(SystemUndo::Unit),
            // The engine puts their files back.
            AptRepository(_) | YumRepository(_) => None,
            _ => subject(self).map(SystemUndo::Stays),
        })
    }

    fn undo(record: &SystemUndo, step: &StepContext) -> Result<Undone> {
        match record {
            SystemUndo::Unit(name) => unit_undo::undo(name, step),
            SystemUndo::Stays(subject) => Ok(Undone::Kept(format!(
                "what a task did to {subject} stays, although the task is gone"
            ))),
        }
    }
}

/// Keeps what the steps of this run found out, so that the next boot need not ask again.
pub fn keep_notes(step: &StepContext) {
    if let Err(error) = rpm::keep_list(step) {
        step.supervisor.warn(&format!("cannot note which packages are installed: {error:#}"));
    }
}

fn subject(operation: &SystemOperation) -> Option<String> {
    let packages = |names: &[String], files: &[bootpack_bundle::task::system::InputFile]| {
        let all = names.iter().chain(files.iter().map(|file| &file.name));
        let all = all.map(String::as_str).collect::<Vec<_>>().join(", ");
        (!all.is_empty()).then(|| format!("the packages {all}"))
    };
    match operation {
        Apt(it) | AptOrDnf(it, _) => packages(&it.names, it.deb.as_slice()),
        Dnf(it) => packages(&it.names, &it.files),
        AptRepository(it) => Some(format!("the apt source {}", it.line)),
        AptKey(it) => {
            let name = it.id.as_ref().or(it.file.as_ref().map(|file| &file.name));
            name.map(|name| format!("the apt key {name}"))
        }
        DpkgSelection(it) => Some(format!("the selection of {}", it.name)),
        YumRepository(it) => Some(format!("the dnf repository {}", it.id)),
        Unit(it) => it.name.as_ref().map(|name| format!("the unit {name}")),
        User(it) => Some(format!("the user {}", it.name)),
        Group(it) => Some(format!("the group {}", it.name)),
    }
}
