//! Compiles the modules for packages, services and accounts.

mod accounts;
mod apt;
mod dnf;
mod reading;
mod repositories;
mod unit;

use anyhow::Result;
use bootpack_bundle::OsFamily;
use bootpack_bundle::task::SystemOperation;

use super::arguments::Arguments;
use super::context::ModuleContext;
use super::needs_ansible::leave;

/// The short names of the modules that [`lower`] takes.
pub const MODULES: &[&str] = &[
    "apt",
    "apt_key",
    "apt_repository",
    "dnf",
    "dpkg_selections",
    "group",
    "package",
    "service",
    "systemd",
    "systemd_service",
    "user",
    "yum",
    "yum_repository",
];

pub fn lower(
    module: &str,
    arguments: &mut Arguments,
    context: &mut ModuleContext,
) -> Result<SystemOperation> {
    use SystemOperation::*;
    Ok(match (module, context.os_family()) {
        ("apt", _) | ("package", Some(OsFamily::Debian)) => Apt(apt::lower(arguments, context)?),
        ("dnf" | "yum", _) | ("package", Some(OsFamily::Rhel)) => {
            Dnf(dnf::lower(arguments, context)?)
        }
        ("package", None) => package_for_any_system(arguments, context)?,
        ("apt_key", _) => AptKey(repositories::apt_key(arguments, context)?),
        ("apt_repository", _) => AptRepository(repositories::apt_repository(arguments)?),
        ("yum_repository", _) => YumRepository(repositories::yum_repository(arguments)?),
        ("dpkg_selections", _) => DpkgSelection(apt::selection(arguments)?),
        ("service" | "systemd" | "systemd_service", _) => Unit(unit::lower(arguments)?),
        ("user", _) => User(accounts::user(arguments)?),
        ("group", _) => Group(accounts::group(arguments)?),
        _ => leave!("the module `{module}` is not compiled"),
    })
}

/// `package` hands its arguments to the machine's own module, so both must understand them.
fn package_for_any_system(
    arguments: &mut Arguments,
    context: &mut ModuleContext,
) -> Result<SystemOperation> {
    let mut shared = Vec::new();
    for name in ["name", "state", "update_cache", "allow_downgrade", "lock_timeout"] {
        shared.extend(arguments.raw(&[name])?.map(|value| (name.to_owned(), value)));
    }
    let apt = apt::lower(&mut Arguments::new("package", shared.clone()), context)?;
    let dnf = dnf::lower(&mut Arguments::new("package", shared), context)?;
    Ok(SystemOperation::AptOrDnf(apt, dnf))
}

#[cfg(test)]
mod tests;
