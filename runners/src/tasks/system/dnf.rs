//! The `dnf` module.

use anyhow::Result;
use bootpack_bundle::task::system::{Dnf, PackageState};

use crate::Check;
use crate::effects::Setting;
use crate::step::note::Note;
use crate::system::packages::input_file::NOT_READ_YET;
use crate::system::packages::rpm::{self, Package};
use crate::system::packages::versions::{compare_rpm, has_wildcard, matches};
use crate::system::packages::{dnf, sources};
use crate::{Change, Pass, Program, StepContext, disk};

pub fn converge(task: &Dnf, pass: &Pass) -> Result<()> {
    let step = pass.step;
    // An update or a rollback reaches the version that it names, in either direction.
    let has_moved = step.is_called_for && step.claims.borrow().rules.is_live;
    let task = &Dnf { allow_downgrade: task.allow_downgrade || has_moved, ..task.clone() };
    super::unless_in_place(check(task, step), pass, || apply(task, pass))
}

fn check(task: &Dnf, step: &StepContext) -> Result<Check> {
    if task.names.is_empty() && task.files.is_empty() {
        return Ok(Check::InPlace);
    }
    let (installed, is_absent) = (rpm::installed(step)?, task.state == PackageState::Absent);
    let open = open_names(task, &installed, step);
    let is_wrong = |name: &&String| match is_absent {
        true => installed.iter().any(|package| package.is_named_by(name)),
        false => !name.starts_with('@') && !installed.iter().any(|it| is_related(name, it, false)),
    };
    let files = Vec::from_iter(task.files.iter().map(|it| (it, rpm::noted_package(it, step))));
    let wrong_files = files.iter().filter_map(|(file, package)| {
        (!is_covered(package.as_ref()?, task, &installed)).then_some(&file.name)
    });
    let wrong = Vec::from_iter(open.iter().copied().filter(is_wrong).chain(wrong_files).cloned());
    Ok(if !wrong.is_empty() {
        let verb = if is_absent { "removed" } else { "installed" };
        Check::Differs(format!("{} should be {verb}", wrong.join(", ")))
    } else if files.iter().any(|(_, package)| package.is_none()) {
        NOT_READ_YET
    } else if task.state == PackageState::Latest || !open.is_empty() {
        Check::CannotTell("only dnf knows what its repositories offer")
    } else {
        Check::InPlace
    })
}

fn apply(task: &Dnf, pass: &Pass) -> Result<Change> {
    let step = pass.step;
    let before = rpm::installed(step)?;
    let names = open_names(task, &before, step);
    let dnf = program(task, step);
    let run = |command, names: &[String]| match names {
        [] => Ok(()),
        _ => dnf::change(step, &dnf, command, names),
    };
    if task.state == PackageState::Absent {
        run("remove", &to_remove(&names, &before, &dnf, step)?)?;
    } else if task.names == ["*"] {
        dnf::change(step, &dnf, "upgrade", &[])?;
    } else {
        let (mut to_install, mut open_files) = (Vec::new(), Vec::new());
        for &name in &names {
            if !is_satisfied_otherwise(name, task, &before, &dnf, step)? {
                to_install.push(name.clone());
            }
        }
        for file in &task.files {
            if !rpm::noted_package(file, step).is_some_and(|it| is_covered(&it, task, &before)) {
                let (file, package) = rpm::open(file, step)?;
                if !is_covered(&package, task, &before) {
                    to_install.push(file.path.to_string_lossy().into_owned());
                }
                open_files.push(file);
            }
        }
        run("install", &to_install)?;
        if task.state == PackageState::Latest {
            let is_installed = |name: &&String| before.iter().any(|it| is_related(name, it, false));
            run("upgrade", &Vec::from_iter(task.names.iter().filter(is_installed).cloned()))?;
        }
    }
    let after = rpm::installed(step)?;
    for name in names {
        for new in after.iter().filter(|it| it.is_named_by(name) && may_be_version(name, it)) {
            if let Some(old) =
                before.iter().find(|old| old.name == new.name && !after.contains(old))
            {
                pass.enter_setting(
                    (Setting::PackageVersion, &new.name),
                    Some(&old.version),
                    &new.version,
                )?;
            }
        }
        let is_new = |package| name.starts_with('@') && !before.contains(package);
        let related = after.iter().filter(|it| is_related(name, it, true) || is_new(it));
        let related: String = related.map(|package| package.name.clone() + "\n").collect();
        if !related.is_empty() || name.starts_with('@') {
            settled(name, task, step).write(&fingerprint(&related, name, &after))?;
        }
    }
    // Importing a repository's key adds a package too.
    let [before, after] = [before, after].map(|packages| {
        let real = packages.iter().filter(|package| package.name != "gpg-pubkey");
        real.map(Package::full_name).collect::<std::collections::BTreeSet<_>>()
    });
    Ok(if before == after { Change::Unchanged } else { Change::Changed })
}

/// The names that rpm's list does not show to be as the task wants them.
fn open_names<'a>(task: &'a Dnf, installed: &[Package], step: &StepContext) -> Vec<&'a String> {
    let is_open = |name: &&String| {
        let is_named = installed.iter().any(|package| package.is_named_by(name));
        let is_settled = || {
            let noted = settled(name, task, step).read();
            noted.is_some_and(|noted| noted == fingerprint(&noted, name, installed))
        };
        match task.state {
            PackageState::Absent => {
                is_named || installed.iter().any(|it| it.provides(name)) && !is_settled()
            }
            _ => (!is_named || has_wildcard(name)) && !is_settled(),
        }
    };
    task.names.iter().filter(is_open).collect()
}

/// Only the repositories can tell what a group, a wildcard or a name that other packages provide
/// stands for. This note lists the packages with which dnf last had nothing more to do for it.
fn settled(name: &str, task: &Dnf, step: &StepContext) -> Note {
    let is_absent = task.state == PackageState::Absent;
    Note::about(step, "settled", &format!("{name} {is_absent} {}", task.allow_downgrade))
}

/// Those of the `listed` packages that are installed, each on a line. Versions are part of it
/// unless `name` is a group, whose members are free to change.
fn fingerprint(listed: &str, name: &str, installed: &[Package]) -> String {
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    let found = installed.iter().filter(|package| names.contains(&package.name.as_str()));
    let version = |package: &Package| match name.starts_with('@') {
        true => format!("{}\n", package.name),
        false => format!("{} {}\n", package.name, package.version),
    };
    found.map(version).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Whether `name` may stand for the package, or with `in_any_version` for another version of it.
fn is_related(name: &str, package: &Package, in_any_version: bool) -> bool {
    package.is_named_by(name)
        || package.provides(name)
        || in_any_version && may_be_version(name, package)
}

/// `cuda-12-8` may be a version of `cuda`, or a package of its own.
fn may_be_version(name: &str, package: &Package) -> bool {
    let rest = name.strip_prefix(&package.name).and_then(|rest| rest.strip_prefix('-'));
    rest.is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
}

/// Whether this version of a package is installed, or a later one that must stay.
fn is_covered(wanted: &Package, task: &Dnf, installed: &[Package]) -> bool {
    let same = installed.iter().filter(|it| (&it.name, &it.arch) == (&wanted.name, &wanted.arch));
    (same.map(|it| compare_rpm(&it.version, &wanted.version)))
        .any(|order| order.is_eq() || order.is_gt() && !task.allow_downgrade)
}

/// dnf would install an older version that it is given, and upgrade a package that provides the
/// name. Ansible leaves both as they are, but 2.15 knows a version only if its release is given too.
fn is_satisfied_otherwise(
    name: &str,
    task: &Dnf,
    installed: &[Package],
    dnf: &Program,
    step: &StepContext,
) -> Result<bool> {
    if has_wildcard(name) || !installed.iter().any(|package| is_related(name, package, true)) {
        return Ok(false);
    }
    let offers = dnf::offered(step, dnf, &[name])?;
    let has_release = |offer: &Package| {
        offer.version.split_once(':').is_some_and(|(_, rest)| name.contains(rest))
    };
    Ok(match offers.is_empty() {
        true => installed.iter().any(|package| package.provides(name)),
        false => {
            offers.iter().all(|offer| has_release(offer) && is_covered(offer, task, installed))
        }
    })
}

/// A name stands for the packages that provide it only if no repository has a package of that name.
fn to_remove(
    names: &[&String],
    installed: &[Package],
    dnf: &Program,
    step: &StepContext,
) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for name in names {
        let mut found: Vec<_> = installed.iter().filter(|it| it.is_named_by(name)).collect();
        if found.is_empty()
            && !dnf::offered(step, dnf, &[name])?.iter().any(|it| it.is_named_by(name))
        {
            found.extend(installed.iter().filter(|package| package.provides(name)));
        }
        removed.extend(found.into_iter().map(Package::full_name));
    }
    Ok(removed)
}

/// dnf with the settings that Ansible gives it, whatever dnf.conf says.
fn program(task: &Dnf, step: &StepContext) -> Program {
    let mut dnf = dnf::unattended().arg("--setopt=clean_requirements_on_remove=False");
    for (setting, unless) in [
        ("--setopt=localpkg_gpgcheck=True", "--nogpgcheck"),
        ("--setopt=install_weak_deps=True", "--setopt=install_weak_deps=False"),
    ] {
        dnf = dnf.args(task.options.iter().all(|option| option != unless).then_some(setting));
    }
    // dnf refuses to enable a repository that it does not have, and Ansible ignores the name.
    let is_known = |option: &&String| {
        option.strip_prefix("--enablerepo=").is_none_or(|pattern| has_repository(pattern, step))
    };
    dnf.args(task.options.iter().filter(is_known))
}

fn has_repository(pattern: &str, step: &StepContext) -> bool {
    let files = disk::entries(step.machine.path(sources::dnf::FOLDER));
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "repo"));
    let files = files.chain([step.machine.path("/etc/dnf/dnf.conf")]);
    files.filter_map(|file| disk::read_text(file).ok()).any(|text| {
        let mut ids = text.lines().filter_map(|it| it.trim().strip_prefix('[')?.split(']').next());
        // An id with a variable in it can be judged only by dnf.
        ids.any(|id| matches(pattern, id) || id.contains('$'))
    })
}
