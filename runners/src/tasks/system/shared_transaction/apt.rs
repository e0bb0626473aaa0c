//! What apt would add for several installations, read from the packages themselves.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::task::SystemOperation;
use bootpack_bundle::task::system::{Apt, PackageState};

use super::PackageModule;
use super::downloaded_deb::{DownloadedDeb, contested_files};
use super::grouping::NewPackage;
use crate::packages::dpkg::{Package, Status};
use crate::packages::versions::has_wildcard;
use crate::packages::{apt, refresh};
use crate::tasks::system::apt_offers::listed;
use crate::tasks::system::apt_wanted::{Wanted, has_option, targets};
use crate::tasks::system::deb::{Dependency, unmet};
use crate::{Program, StepContext};

const MANAGERS_FILES: [&str; 3] = ["/etc/apt/", "/etc/dpkg/", "/lib/apt/"];

impl PackageModule for Apt {
    const SETTINGS: &[&str] = &["/etc/apt", "/etc/dpkg", refresh::LISTS_FOLDER];

    fn of(operation: &SystemOperation) -> Option<&Self> {
        match operation {
            SystemOperation::Apt(it) | SystemOperation::AptOrDnf(it, _) => Some(it),
            _ => None,
        }
    }

    fn names_to_add(&self, first: &Self, step: &StepContext) -> Result<Option<Vec<String>>> {
        let does_more = self.state == PackageState::Absent
            || self.deb.is_some()
            || self.command.is_some()
            || ["--only-upgrade", "--auto-remove"].iter().any(|it| has_option(self, it));
        let needs_newer_lists = self != first
            && self.refresh_after.is_some_and(|seconds| refresh::would_fetch(step, seconds));
        if does_more || needs_newer_lists || self.options != first.options {
            return Ok(None);
        }
        let (status, mut names) = (Status::read(step.machine)?, Vec::new());
        for name in &self.names {
            let wanted = Wanted::parse(name);
            let may_stay = self.state == PackageState::Present && !has_wildcard(name);
            match status.installed(wanted.name) {
                Some(it) if may_stay && wanted.accepts(&it.version) => {}
                Some(_) => return Ok(None),
                None if has_wildcard(wanted.name) || status.provides(wanted.name) => {
                    return Ok(None);
                }
                None => names.push(name.clone()),
            }
        }
        Ok(Some(names))
    }

    fn download(&self, names: &[String], step: &StepContext) -> Result<Vec<NewPackage>> {
        let status = Status::read(step.machine)?;
        let settings = Settings::read(self, step)?;
        let targets = targets(self, names, &status, step)?;
        let download = installing(self).args(["--download-only", "--verbose-versions", "--"]);
        let finished = step.supervisor.run_checked(&download.args(targets).captured())?;
        let mut debs = Vec::new();
        for (name, version) in added(&finished.stdout_text())? {
            let version = version.replace(':', "%3a");
            let file = [&step.machine.arch.to_string(), "all"]
                .map(|arch| {
                    step.machine.path(&settings.cache).join(format!("{name}_{version}_{arch}.deb"))
                })
                .into_iter()
                .find(|file| file.exists())
                .with_context(|| format!("apt has no copy of {name} in {}", settings.cache))?;
            debs.push(DownloadedDeb::read(&file, step)?);
        }
        // dpkg gives such a file to the package that comes first, or fails with the others half done.
        let contested = contested_files(&debs, step);
        let describe = |deb: &DownloadedDeb| {
            let mut package = describe(deb, &debs, names, &settings, step)?;
            package.depends_on_order |= deb.files.iter().any(|it| contested.contains(it.as_str()));
            Ok(package)
        };
        debs.iter().map(describe).collect()
    }

    fn installed_names(step: &StepContext) -> Result<HashSet<String>> {
        Ok(Status::read(step.machine)?.all_installed().map(|it| it.name.clone()).collect())
    }

    fn install(&self, targets: &[&str], step: &StepContext) -> Result<bool> {
        Ok(step.supervisor.run(&installing(self).arg("--").args(targets))?.succeeded())
    }
}

fn installing(task: &Apt) -> Program {
    apt::changing("install").args(&task.options).arg("--no-remove")
}

struct Settings {
    cache: String,
    installs_recommended: bool,
}

impl Settings {
    fn read(task: &Apt, step: &StepContext) -> Result<Self> {
        let options = task.options.iter().filter(|option| option.starts_with("-o"));
        let query = apt::unattended("apt-config").args(options).arg("shell");
        let query = query.args(["cache", "Dir::Cache::Archives/d"]);
        let query = query.args(["recommended", "APT::Install-Recommends/b"]);
        let query = query.args(["suggested", "APT::Install-Suggests/b"]);
        let output = step.supervisor.run_checked(&query.captured())?.stdout_text();
        let values: HashMap<_, _> = output.lines().filter_map(|it| it.split_once('=')).collect();
        let value = |name| values.get(name).map_or("", |value| value.trim_matches('\''));
        ensure!(value("suggested") != "true", "apt is set to install suggested packages");
        let installs_recommended = value("recommended") == "true";
        Ok(Self { cache: value("cache").to_owned(), installs_recommended })
    }
}

/// The name and version of each new package in apt-get's output.
fn added(output: &str) -> Result<Vec<(&str, &str)>> {
    let only_adds = |line: &str| {
        line.starts_with("0 upgraded, ") && line.contains(" newly installed, 0 to remove")
    };
    if !output.lines().any(only_adds) {
        bail!("apt would also change packages that are installed");
    }
    let list = output.lines().skip_while(|line| !line.starts_with("The following NEW")).skip(1);
    let list = list.map_while(|line| line.strip_prefix("   ")?.strip_suffix(')')?.split_once(" ("));
    Ok(list.collect())
}

/// `all` are the packages that apt would add, and `asked` the names that the tasks give.
fn describe(
    deb: &DownloadedDeb,
    all: &[DownloadedDeb],
    asked: &[String],
    settings: &Settings,
    step: &StepContext,
) -> Result<NewPackage> {
    let Package { name, version, depends, provides, .. } = &deb.package;
    let names = |list: &str, between| {
        let items = list.split(between).filter_map(Dependency::parse);
        Vec::from_iter(items.map(|it| it.name.to_owned()))
    };
    let status = Status::read(step.machine)?;
    let recommends = if settings.installs_recommended { deb.field("Recommends") } else { "" };
    let needs = unmet(depends, &status).chain(unmet(recommends, &status));
    let needs = Vec::from_iter(needs.map(|alternatives| names(alternatives, '|')));
    let mut depends_on_order = deb.has_script
        || deb.files.iter().any(|path| MANAGERS_FILES.iter().any(|it| path.contains(it)))
        // What a metapackage pulls in counts as wanted for its own sake, but only if it is new.
        || deb.field("Section").ends_with("metapackages");
    let is_added = |name: &str| all.iter().any(|it| it.package.name == name);
    // Where apt has passed over its first choice, that may be because of another installation.
    for name in needs.iter().filter(|need| !is_added(&need[0])).flatten() {
        depends_on_order =
            depends_on_order || listed(step, name)?.iter().any(|it| !is_added(&it.name));
    }
    Ok(NewPackage {
        name: name.clone(),
        target: format!("{name}={version}"),
        asked_as: asked.iter().filter(|it| Wanted::parse(it).name == name).cloned().collect(),
        provides: names(provides, ','),
        needs,
        depends_on_order,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_transaction_that_adds_packages_is_read() {
        let output = |counts| {
            format!(
                "Suggested packages:\n   doc (1)\nThe following NEW packages will be installed:\n   \
                 a (1:2-3)\n   b (4)\n{counts} and 7 not upgraded.\n"
            )
        };
        let adding = output("0 upgraded, 2 newly installed, 0 to remove");
        assert_eq!(added(&adding).unwrap(), [("a", "1:2-3"), ("b", "4")]);
        for counts in [
            "10 upgraded, 2 newly installed, 0 to remove",
            "0 upgraded, 2 newly installed, 1 downgraded, 0 to remove",
            "0 upgraded, 2 newly installed, 1 to remove",
        ] {
            assert!(added(&output(counts)).is_err(), "{counts}");
        }
    }
}
