//! Carries out the modules for packages, services and accounts.
//!
//! Their checks change nothing, read files where they can, and start no package manager on a
//! machine that is as the task wants it.

mod account_edit;
mod apt;
mod apt_key;
mod apt_repository;
mod apt_wanted;
mod dnf;
mod dpkg_selection;
mod group;
mod unit;
mod user;
mod yum_repository;

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::SystemOperation::{self, *};
use bootpack_bundle::task::system::InputFile;
use bootpack_bundle::{OsFamily, bail_with};

use crate::codes::{ACCOUNT_NOT_CHANGED, PACKAGES_FAILED, PACKAGES_UNSUITABLE};
use crate::disk::Held;
use crate::effects::{Effects, How, Named, Part, Reach, Setting, Write};
use crate::{Change, Check, Machine, Pass};

pub fn add_effects(operation: &SystemOperation, machine: &Machine, effects: &mut Effects) -> Part {
    effects.reach = effects.reach.max(Reach::System);
    let on_node = inputs(operation).iter().filter(|file| file.content.is_none());
    effects.reads.extend(on_node.map(|file| PathBuf::from(&file.name)));
    // Jobs and other software may have come to depend on a package, a key or an account.
    if matches!(operation, Apt(_) | Dnf(_) | AptOrDnf(..) | AptKey(_) | User(_) | Group(_)) {
        effects
            .stays
            .extend(subject(operation).map(|subject| format!("what a task did to {subject}")));
    }
    let edit = |path: &str, attributes| {
        Write::path(machine.path(path), How::Edit, Held::Unknown, Named::of(attributes))
    };
    Part::of(match (operation, machine.os_family()) {
        (Apt(it) | AptOrDnf(it, _), Some(OsFamily::Debian)) => apt::writes(it),
        (DpkgSelection(it), _) => {
            vec![Write::setting(Setting::PackageSelection, &it.name, &it.selection)]
        }
        (AptRepository(it), _) => vec![edit(&it.path, &it.attributes)],
        (YumRepository(it), _) => vec![edit(&it.path, &it.attributes)],
        (Unit(it), _) => unit::add_effects(it, machine, effects),
        _ => Vec::new(),
    })
}

pub fn converge(operation: &SystemOperation, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let result = match (operation, step.machine.os_family()) {
        (Apt(it) | AptOrDnf(it, _), Some(OsFamily::Debian)) => apt::converge(it, pass),
        (Dnf(it) | AptOrDnf(_, it), Some(OsFamily::Rhel)) => dnf::converge(it, pass),
        (AptRepository(it), Some(OsFamily::Debian)) => apt_repository::converge(it, pass),
        (AptKey(it), Some(OsFamily::Debian)) => {
            unless_in_place(apt_key::check(it, step), pass, || apt_key::apply(it, step))
        }
        (DpkgSelection(it), Some(OsFamily::Debian)) => dpkg_selection::converge(it, pass),
        (YumRepository(it), _) => yum_repository::converge(it, pass),
        (Unit(it), _) => return unit::converge(it, pass),
        (User(it), _) => user::converge(it, pass),
        (Group(it), _) => group::converge(it, pass),
        (Apt(_) | Dnf(_) | AptOrDnf(..) | AptRepository(_) | AptKey(_) | DpkgSelection(_), _) => {
            let system = step.machine.os_id();
            bail_with!(PACKAGES_UNSUITABLE, "the task is not for the package manager of {system}")
        }
    };
    let code =
        if matches!(operation, User(_) | Group(_)) { ACCOUNT_NOT_CHANGED } else { PACKAGES_FAILED };
    let subject = || subject(operation).unwrap_or("the packages".to_owned());
    result.with_code(code, || format!("cannot change {}", subject()))
}

/// For work that tells only afterwards whether it was a change.
fn unless_in_place(
    check: Result<Check>,
    pass: &Pass,
    work: impl FnOnce() -> Result<Change>,
) -> Result<()> {
    // What cannot be looked at is not in place, and the work may yet succeed.
    let check = check.unwrap_or_else(|error| Check::Differs(format!("{error:#}")));
    if check != Check::InPlace {
        pass.found(check)?;
        pass.ends_as(work()?.into());
    }
    Ok(())
}

fn inputs(operation: &SystemOperation) -> &[InputFile] {
    match operation {
        Apt(it) => it.deb.as_slice(),
        Dnf(it) | AptOrDnf(_, it) => &it.files,
        AptKey(it) => it.file.as_slice(),
        _ => &[],
    }
}

fn subject(operation: &SystemOperation) -> Option<String> {
    let packages = |names: &[String]| {
        let all = names.iter().chain(inputs(operation).iter().map(|file| &file.name));
        let all = all.map(String::as_str).collect::<Vec<_>>().join(", ");
        (!all.is_empty()).then(|| format!("the packages {all}"))
    };
    match operation {
        Apt(it) | AptOrDnf(it, _) => packages(&it.names),
        Dnf(it) => packages(&it.names),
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
