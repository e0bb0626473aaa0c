//! One item of apt's `name`: whether the machine has it, and what to install if it does not.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::task::system::{Apt, PackageState};

use crate::StepContext;
use crate::system::packages::dpkg::{Package, Status};
use crate::system::packages::offers::{Policy, listed};
use crate::system::packages::versions::{compare_debian, has_wildcard, matches};

#[derive(Clone, Copy)]
enum Version<'a> {
    Any,
    /// This may have wildcards.
    Like(&'a str),
    AtLeast(&'a str),
}

pub struct Wanted<'a> {
    pub name: &'a str,
    version: Version<'a>,
}

pub fn has_option(apt: &Apt, option: &str) -> bool {
    apt.options.iter().any(|given| given == option)
}

/// The task's names, with each that has a wildcard replaced by all the packages that fit it.
pub fn expand(apt: &Apt, status: &Status, step: &StepContext) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for pattern in &apt.names {
        if !has_wildcard(Wanted::parse(pattern).name) {
            names.push(pattern.clone());
            continue;
        }
        let offered = listed(step, pattern)?;
        let known = status.native().filter(|it| !it.version.is_empty()).chain(&offered);
        let fitting: BTreeSet<_> =
            known.map(|it| &it.name).filter(|name| matches(pattern, name)).collect();
        ensure!(!fitting.is_empty(), "no package is like {pattern}");
        names.extend(fitting.into_iter().cloned());
    }
    Ok(names)
}

impl<'a> Wanted<'a> {
    pub fn parse(text: &'a str) -> Self {
        match (text.split_once(">="), text.split_once('=')) {
            (Some((name, version)), _) => Self { name, version: Version::AtLeast(version) },
            (None, Some((name, version))) => Self { name, version: Version::Like(version) },
            (None, None) => Self { name: text, version: Version::Any },
        }
    }

    pub fn named_version(&self) -> Option<&'a str> {
        if let Version::Like(version) = self.version { Some(version) } else { None }
    }

    pub fn accepts(&self, version: &str) -> bool {
        match self.version {
            Version::Any => true,
            Version::Like(pattern) => matches(pattern, version),
            Version::AtLeast(oldest) => compare_debian(version, oldest).is_ge(),
        }
    }

    /// Whether `state: present` has nothing to do, as far as that shows without asking apt.
    pub fn is_present(&self, apt: &Apt, status: &Status, step: &StepContext) -> Result<bool> {
        let Some(installed) = self.installed(status, step)? else {
            return Ok(has_option(apt, "--only-upgrade") && !listed(step, self.name)?.is_empty());
        };
        let is_better = |offer: &Package| {
            offer.name == installed.name
                && self.accepts(&offer.version)
                && compare_debian(&offer.version, &installed.version).is_gt()
        };
        // Ansible moves on to the newest version that fits a wildcard.
        let may_move = matches!(self.version, Version::Like(pattern) if has_wildcard(pattern));
        Ok(self.accepts(&installed.version)
            && !(may_move && listed(step, &installed.name)?.iter().any(is_better)))
    }

    /// What to give to `apt-get install`, if anything.
    pub fn target(&self, apt: &Apt, status: &Status, step: &StepContext) -> Result<Option<String>> {
        let (name, installed) = (self.name, self.installed(status, step)?);
        let policy = Policy::of(step, installed.map_or(name, |it| &it.name), &apt.options)?;
        let is_virtual = policy.versions.is_empty();
        if is_virtual && listed(step, name)?.is_empty() && !is_provided(status, name) {
            bail!("no repository has a package {name}");
        } else if installed.is_none() && has_option(apt, "--only-upgrade") {
            return Ok(None);
        } else if is_virtual {
            return Ok(Some(match self.version {
                Version::Any => name.to_owned(),
                Version::Like(version) | Version::AtLeast(version) => format!("{name}={version}"),
            }));
        }
        let best = match self.version {
            Version::Like(_) => policy.versions.into_iter().find(|it| self.accepts(it)),
            // For a package that is not installed, Ansible takes the candidate even if it is too old.
            _ => policy.candidate.filter(|it| installed.is_none() || self.accepts(it)),
        };
        let best = match installed.filter(|it| self.accepts(&it.version)) {
            Some(installed) => {
                let moves_on =
                    apt.state == PackageState::Latest || matches!(self.version, Version::Like(_));
                best.filter(|best| moves_on && *best != installed.version)
            }
            None => {
                Some(best.with_context(|| format!("no repository has that version of {name}"))?)
            }
        };
        Ok(best.map(|version| format!("{name}={version}")))
    }

    /// The package of this name, or else the only one that provides the name.
    fn installed<'s>(&self, status: &'s Status, step: &StepContext) -> Result<Option<&'s Package>> {
        let provider = || status.all_installed().find(|package| package.provides(self.name));
        if let Some(package) = status.installed(self.name) {
            return Ok(Some(package));
        }
        let Some(provider) = provider() else { return Ok(None) };
        let is_alone = listed(step, self.name)?.iter().all(|offer| offer.name == provider.name);
        Ok(is_alone.then_some(provider))
    }
}

fn is_provided(status: &Status, name: &str) -> bool {
    status.all_installed().any(|package| package.provides(name))
}
