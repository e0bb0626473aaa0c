//! Packages that have to move together, because one depends on an exact version of another.
//!
//! apt moves those up by itself, but never down. It fails instead, or removes them.

use anyhow::Result;

use super::dpkg::{Package, Status};
use super::offers::listed;
use crate::StepContext;

/// Adds to the `NAME=VERSION` targets the installed packages that have to move with them.
pub fn with_companions(step: &StepContext, mut targets: Vec<String>) -> Result<Vec<String>> {
    let status = Status::read(step.machine)?;
    let mut next = 0;
    while let Some(target) = targets.get(next).cloned() {
        next += 1;
        let Some((name, version)) = target.split_once('=') else { continue };
        for (other, version) in companions(step, &status, name, version)? {
            let is_target = targets.iter().any(|target| target.split('=').next() == Some(&other));
            if !is_target && status.present(&other).is_some_and(|now| now.version != version) {
                targets.push(format!("{other}={version}"));
            }
        }
    }
    Ok(targets)
}

/// The names and versions of what this version needs, and of what needs the installed one.
fn companions(
    step: &StepContext,
    status: &Status,
    name: &str,
    version: &str,
) -> Result<Vec<(String, String)>> {
    let offers = listed(step, name)?;
    let offer = offers.iter().find(|offer| offer.name == name && offer.version == version);
    let needed = offer.into_iter().flat_map(exact_dependencies);
    let mut found = Vec::from_iter(needed.map(|(name, version)| (name.into(), version.into())));
    let needs_another = |package: &&Package| {
        exact_dependencies(package).any(|needed| needed.0 == name && needed.1 != version)
    };
    for dependent in status.all_present().filter(needs_another) {
        let fits =
            |offer: &Package| exact_dependencies(offer).any(|needed| needed == (name, version));
        let offer = listed(step, &dependent.name)?.into_iter().find(fits);
        found.extend(offer.map(|offer| (offer.name, offer.version)));
    }
    Ok(found)
}

/// Each `NAME (= VERSION)` that has no alternative.
fn exact_dependencies(package: &Package) -> impl Iterator<Item = (&str, &str)> {
    package.depends.split(',').filter(|item| !item.contains('|')).filter_map(|item| {
        let (name, version) = item.trim().strip_suffix(')')?.split_once("(=")?;
        Some((name.split(':').next()?.trim(), version.trim()))
    })
}
