//! Comparing the machine's packages with those of a recording.

use anyhow::{Result, ensure};
use bootpack_bundle::OsFamily;
use bootpack_bundle::recording::{Recording, Versions};

use super::{Presence, dpkg, rpm};
use crate::StepContext;

/// A package that a recorded step installed, and that the machine has in another version.
pub struct Stray {
    pub name: String,
    pub present: String,
    pub recorded: String,
}

/// Every installed package with its version. rpm can have several of one name, such as kernels.
fn installed(step: &StepContext) -> Result<Vec<(String, String)>> {
    let named = |name: &str, arch: &str, native: &[&str]| match native.contains(&arch) {
        true => name.to_owned(),
        false => format!("{name}:{arch}"),
    };
    Ok(match step.machine.os_family() {
        Some(OsFamily::Debian) => {
            let status = dpkg::Status::read(step.machine)?;
            let native = ["", "all", &step.machine.arch.to_string()];
            let packages = status.packages.iter();
            (packages.filter(|package| package.presence == Presence::Installed))
                .map(|deb| (named(&deb.name, &deb.architecture, &native), deb.version.clone()))
                .collect()
        }
        Some(OsFamily::Rhel) => {
            let native = ["noarch", step.machine.arch.machine()];
            // rpm lists each signing key as a package.
            (rpm::installed(step)?.into_iter().filter(|rpm| rpm.name != "gpg-pubkey"))
                .map(|rpm| (named(&rpm.name, &rpm.arch, &native), rpm.version))
                .collect()
        }
        None => Vec::new(),
    })
}

/// Of several packages with one name, the one that was installed last counts.
pub fn versions(step: &StepContext) -> Result<Versions> {
    Ok(installed(step)?.into_iter().collect())
}

/// The recording of this system whose image differs least from the machine.
pub fn nearest<'a>(step: &StepContext, all: &'a [Recording]) -> Result<Option<&'a Recording>> {
    let machine = step.machine;
    let system = (machine.os_id(), machine.arch);
    let candidates = Vec::from_iter(all.iter().filter(|recording| {
        let image = &recording.image;
        // An update of Rocky 8.9 makes it 8.10, so only the first number has to be the same.
        let major = |version: &str| version.split('.').next().map(str::to_owned);
        (image.os.as_str(), image.arch) == system
            && major(&image.version) == major(machine.os_version())
    }));
    if candidates.len() < 2 {
        return Ok(candidates.first().copied());
    }
    let present = versions(step)?;
    // Fewer of the image's own packages are accounted for by an image that is only part of this one.
    Ok(candidates.into_iter().min_by_key(|recording| {
        let is_as_imaged = |(name, version)| present.get(name) == Some(version);
        let alike = recording.image.packages.iter().filter(|entry| is_as_imaged(*entry)).count();
        (recording.differences(&present).len(), std::cmp::Reverse(alike))
    }))
}

pub fn strays(step: &StepContext) -> Result<Vec<Stray>> {
    let recording = nearest(step, step.downloads.recordings())?;
    let mut wanted = recording.map(Recording::installed_versions).unwrap_or_default();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let installed = installed(step)?;
    for (name, version) in &installed {
        if wanted.get(name) == Some(version) {
            wanted.remove(name);
        }
    }
    let stray = |(name, present): (String, String)| {
        Some(Stray { recorded: wanted.remove(&name)?, name, present })
    };
    Ok(installed.into_iter().filter_map(stray).collect())
}

/// The packages that came with the bundle before, and that a boot of this one would not have.
pub fn removable(step: &StepContext) -> Result<Vec<String>> {
    let image = nearest(step, step.downloads.recordings())?.map(|recording| &recording.image);
    let mut names = step.downloads.leftover_packages();
    names.retain(|name| image.is_some_and(|image| !image.packages.contains_key(name)));
    Ok(names)
}

pub fn require_none(step: &StepContext) -> Result<()> {
    let strays = strays(step)?;
    ensure!(strays.is_empty(), "the package manager succeeded, but {}", describe(&strays));
    Ok(())
}

pub fn describe(strays: &[Stray]) -> String {
    let describe = |Stray { name, present, recorded }: &Stray| {
        format!("{name} is {present} and was recorded as {recorded}")
    };
    Vec::from_iter(strays.iter().map(describe)).join(", ")
}
