//! A Debian package in a file, and what it needs.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::task::system::InputFile;

use super::input_file::{Header, LocalFile};
use super::offers::{Policy, listed};
use crate::StepContext;
use crate::system::packages::dpkg::{Package, Status};
use crate::system::packages::versions::compare_debian;
use crate::system::packages::{Presence, apt};

pub struct Deb {
    pub file: LocalFile,
    package: Package,
}

/// `None` for a file that this machine has not looked into yet.
pub fn is_installed(file: &InputFile, step: &StepContext) -> Result<Option<bool>> {
    let status = Status::read(step.machine)?;
    let package = Header::of(file, step).noted().and_then(|control| Package::parse(&control));
    Ok(package.map(|package| has_same_version(&status, &package)))
}

fn has_same_version(status: &Status, package: &Package) -> bool {
    status.packages.iter().any(|it| {
        (&it.name, &it.architecture) == (&package.name, &package.architecture)
            && it.presence == Presence::Installed
            && compare_debian(&it.version, &package.version).is_eq()
    })
}

impl Deb {
    pub fn open(input: &InputFile, step: &StepContext) -> Result<Self> {
        let file = LocalFile::of(input, "deb", step)?;
        let fields = ["Package", "Version", "Architecture", "Pre-Depends", "Depends"];
        let read = apt::unattended("dpkg-deb").arg("--field").arg(&file.path).args(fields);
        let control = step.supervisor.run_checked(&read.captured())?.stdout_text();
        Header::of(input, step).note(&control)?;
        Ok(Self { file, package: Package::parse(&control).context("the package has no name")? })
    }

    pub fn is_in(&self, status: &Status) -> bool {
        has_same_version(status, &self.package)
    }

    /// Whether others must be installed first. Fails if the package must not be installed at all.
    pub fn needs_packages(&self, status: &Status, allows_downgrade: bool) -> Result<bool> {
        let Package { name, version, .. } = &self.package;
        if status.installed(name).is_some_and(|it| compare_debian(&it.version, version).is_gt()) {
            ensure!(allows_downgrade, "a later version of {name} is installed");
            return Ok(false);
        }
        for other in status.all_installed() {
            let mut needs = other.depends.split([',', '|']).filter_map(Dependency::parse);
            if needs.any(|need| need.name == name && !need.accepts(version)) {
                bail!("{} needs another version of {name}", other.name);
            }
        }
        Ok(self.unmet(status).next().is_some())
    }

    /// For each dependency that is not met, the first of its alternatives that apt can install.
    pub fn choose_dependencies(&self, status: &Status, step: &StepContext) -> Result<Vec<String>> {
        let choose = |alternatives: &str| {
            for need in alternatives.split('|').filter_map(Dependency::parse) {
                let offers = listed(step, need.name)?;
                let names: BTreeSet<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
                let name = match names.first() {
                    Some(provider) if names.len() == 1 => provider,
                    _ => need.name,
                };
                if Policy::of(step, name, &[])?.candidate.is_some_and(|it| need.accepts(&it)) {
                    return Ok(name.to_owned());
                }
            }
            bail!("no repository has {}, which {} needs", alternatives.trim(), self.package.name)
        };
        self.unmet(status).map(choose).collect()
    }

    fn unmet<'a>(&'a self, status: &'a Status) -> impl Iterator<Item = &'a str> {
        let is_met = |need: Dependency| match status.installed(need.name) {
            Some(package) => need.accepts(&package.version),
            None => status.all_installed().any(|package| package.provides(need.name)),
        };
        let groups = self.package.depends.split(',').filter(|group| !group.trim().is_empty());
        groups.filter(move |group| !group.split('|').filter_map(Dependency::parse).any(is_met))
    }
}

/// Such as `libc6:any (>= 2.34)`.
struct Dependency<'a> {
    name: &'a str,
    limit: &'a str,
}

impl<'a> Dependency<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (name, limit) = text.split_once('(').unwrap_or((text, ""));
        let name = name.trim().split(':').next().filter(|name| !name.is_empty())?;
        Some(Self { name, limit: limit.trim_matches([' ', ')']) })
    }

    fn accepts(&self, version: &str) -> bool {
        let bound = self.limit.trim_start_matches(['<', '=', '>']);
        let order = compare_debian(version, bound.trim());
        match &self.limit[..self.limit.len() - bound.len()] {
            "<<" => order.is_lt(),
            "<=" | "<" => order.is_le(),
            "=" => order.is_eq(),
            ">=" | ">" => order.is_ge(),
            ">>" => order.is_gt(),
            _ => true,
        }
    }
}
