//! Comparing the machine's packages with those of a recording.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bootpack_bundle::recording::{Recording, Versions};
use bootpack_bundle::{Attributes, Blob, OsFamily};

use super::{Presence, apt, dpkg, rpm};
use crate::{Machine, Program, StepContext, Supervisor, Unsupervised, disk};

const DEB_START: &[u8] = b"!<arch>\ndebian-binary";
const RPM_START: &[u8] = b"\xed\xab\xee\xdb";

/// A package that a recorded step installed, and that the machine has in another version.
pub struct Stray {
    pub name: String,
    pub present: String,
    pub recorded: String,
    pub file: Blob,
}

fn named(name: &str, arch: &str, machine: &Machine) -> String {
    let native = ["", "all", "noarch", &machine.arch.to_string(), machine.arch.machine()];
    if native.contains(&arch) { name.to_owned() } else { format!("{name}:{arch}") }
}

/// Every installed package with its version. rpm can have several of one name, such as kernels.
fn installed(step: &StepContext) -> Result<Vec<(String, String)>> {
    let machine = step.machine;
    Ok(match machine.os_family() {
        Some(OsFamily::Debian) => (dpkg::Status::read(machine)?.packages.iter())
            .filter(|deb| deb.presence == Presence::Installed)
            .map(|deb| (named(&deb.name, &deb.architecture, machine), deb.version.clone()))
            .collect(),
        // rpm lists each signing key as a package.
        Some(OsFamily::Rhel) => (rpm::installed(step)?.into_iter())
            .filter(|rpm| rpm.name != "gpg-pubkey")
            .map(|rpm| (named(&rpm.name, &rpm.arch, machine), rpm.version))
            .collect(),
        None => Vec::new(),
    })
}

/// The name and the version of the package in a file, if it is one for this family of systems.
pub fn package_in(file: &Path, step: &StepContext) -> Result<Option<String>> {
    let mut start = Vec::new();
    File::open(file)?.take(DEB_START.len() as u64).read_to_end(&mut start)?;
    // The package has to be known also when the run has been told to stop, as in a reboot.
    let ask =
        |program: Program| anyhow::Ok(Unsupervised.run_checked(&program.captured())?.stdout_text());
    let found = match step.machine.os_family() {
        Some(OsFamily::Debian) if start == DEB_START => {
            let control = ask(apt::unattended("dpkg-deb").arg("--field").arg(file))?;
            dpkg::Package::parse(&control).map(|deb| (deb.name, deb.architecture, deb.version))
        }
        Some(OsFamily::Rhel) if start.starts_with(RPM_START) => {
            let query = ["--query", "--nosignature", "--queryformat", rpm::FORMAT, "-p"];
            let line = ask(Program::new("rpm").args(query).arg(file))?;
            rpm::Package::parse(&line).map(|rpm| (rpm.name, rpm.arch, rpm.version))
        }
        _ => None,
    };
    Ok(found
        .map(|(name, arch, version)| format!("{} {version}", named(&name, &arch, step.machine))))
}

/// Notes the machine's packages as those of its image, by which later recordings are chosen.
pub fn note_image(step: &StepContext) -> Result<()> {
    let bytes = serde_json::to_vec(&versions(step)?)?;
    disk::write_bytes(&image_file(step), &bytes, &Attributes::default()).map(drop)
}

fn image_file(step: &StepContext) -> PathBuf {
    step.state_folder().join("image-packages.json")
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
    let present: Versions = match disk::read_if_present(&image_file(step))? {
        Some(noted) => serde_json::from_slice(&noted)?,
        None => versions(step)?,
    };
    // Of two images that the machine has all of, the larger is nearer.
    Ok(candidates.into_iter().min_by_key(|recording| {
        let is_as_imaged = |(name, version)| present.get(name) == Some(version);
        let alike = recording.image.packages.iter().filter(|entry| is_as_imaged(*entry)).count();
        (recording.differences(&present).len(), Reverse(alike))
    }))
}

/// A package whose file the recording lacks, such as one from a live host, is left to its step.
pub fn strays(step: &StepContext) -> Result<Vec<Stray>> {
    let Some(recording) = nearest(step, step.downloads.recordings())? else {
        return Ok(Vec::new());
    };
    let mut wanted = recording.installed_versions();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let installed = installed(step)?;
    for (name, version) in &installed {
        if wanted.get(name) == Some(version) {
            wanted.remove(name);
        }
    }
    let files = recording
        .replies
        .values()
        .filter_map(|reply| reply.package.as_ref().zip(reply.body.as_ref()));
    let files = HashMap::<_, _>::from_iter(files);
    let stray = |(name, present): (String, String)| {
        let recorded = wanted.remove(&name)?;
        let file = (*files.get(&format!("{name} {recorded}"))?).clone();
        Some(Stray { name, present, recorded, file })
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
    let describe = |Stray { name, present, recorded, .. }: &Stray| {
        format!("{name} is {present} and was recorded as {recorded}")
    };
    Vec::from_iter(strays.iter().map(describe)).join(", ")
}
