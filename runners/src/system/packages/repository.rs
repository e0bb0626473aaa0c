//! Telling apt or dnf about a vendor's repository and its key.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Repository, SigningKey};

use super::placeholders::fill;
use super::sources::{self, OWN_FILE_PREFIX};
use super::{dnf, keys};
use crate::{Program, StepContext, disk};

/// The repositories of one installation. Unless it succeeds their files are removed, so that a
/// repository which does not work cannot break everyone else's use of the package manager.
#[derive(Default)]
pub struct Added {
    files: Vec<PathBuf>,
    /// The keyrings of apt's that were not there before.
    new_keyrings: Vec<PathBuf>,
    dnf_ids: Vec<String>,
}

impl Added {
    /// `missing` are the packages that the repository is wanted for.
    pub fn add(
        &mut self,
        step: &StepContext,
        repository: &Repository,
        missing: &[&str],
    ) -> Result<()> {
        let url = fill(step.machine, repository.url())?;
        match repository {
            Repository::Apt { name, suite, component, key, .. } => {
                let suite = fill(step.machine, suite)?;
                let file = step.machine.path(sources::apt::FOLDER).join(format!("{name}.list"));
                if let Some(file) = free_file(step, &file, &sources::source(&url, &suite))? {
                    let keys = keys::fetch_trusted(step, name, key)?;
                    let keyring = keys::apt_keyring(step.machine, name, &keys);
                    let path = step.machine.path(&keyring);
                    self.new_keyrings.extend((!path.exists()).then(|| path.clone()));
                    keys::write_for_apt(&path, &keys)?;
                    self.write(file, &sources::apt::our_line(&keyring, &url, &suite, component))?;
                }
            }
            Repository::Dnf { name, key, .. } => {
                let file = step.machine.path(sources::dnf::FOLDER).join(format!("{name}.repo"));
                if let Some(file) = free_file(step, &file, &sources::source(&url, ""))? {
                    let keys = keys::fetch_trusted(step, name, key)?;
                    let keyring = keys::write_for_rpm(step.machine, name, &keys)?;
                    self.write(file, &sources::dnf::our_section(name, &url, &keyring))?;
                    self.dnf_ids.push(sources::dnf::our_id(name));
                }
            }
            Repository::ReleaseRpm { key: None, .. } if dnf::are_available(step, missing)? => {
                step.supervisor.log(
                    "the machine's own repositories have the packages, so the unsigned release \
                     package is not used",
                );
            }
            Repository::ReleaseRpm { key, .. } => install_release(step, &url, key.as_ref())
                .context("cannot install the repository's release package")?,
        }
        Ok(())
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn dnf_ids(&self) -> &[String] {
        &self.dnf_ids
    }

    pub fn keep(mut self) {
        self.files.clear();
        self.new_keyrings.clear();
    }

    fn write(&mut self, file: PathBuf, text: &str) -> Result<()> {
        disk::write_bytes(&file, text.as_bytes(), &disk::with_mode(0o644))?;
        self.files.push(file);
        Ok(())
    }
}

impl Drop for Added {
    fn drop(&mut self) {
        for file in self.files.iter().chain(&self.new_keyrings) {
            let _ = disk::remove_file(file);
        }
    }
}

/// Where our entry for `source` goes, after removing the one that it replaces: in the vendor's
/// file, unless that is someone else's. `None` when someone else lists the source already.
fn free_file(step: &StepContext, vendors_file: &Path, source: &str) -> Result<Option<PathBuf>> {
    let name = vendors_file.file_name().unwrap_or_default().display();
    let own_file = vendors_file.with_file_name(format!("{OWN_FILE_PREFIX}{name}"));
    let entries = sources::entries(step.machine);
    let (ours, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.is_ours);
    // The last comes first, so that the line numbers of the rest stay right.
    for entry in ours.iter().rev() {
        if entry.source == source || entry.file == vendors_file || entry.file == own_file {
            entry.remove()?;
        }
    }
    if let Some(other) = others.iter().find(|other| other.source == source && other.has_binaries) {
        step.supervisor.log(&format!("{} already lists {source}", other.file.display()));
        return Ok(None);
    }
    let is_taken = vendors_file.symlink_metadata().is_ok();
    Ok(Some(if is_taken { own_file } else { vendors_file.to_owned() }))
}

fn install_release(step: &StepContext, url: &str, key: Option<&SigningKey>) -> Result<()> {
    let package = step.workspace.path(".release.rpm")?;
    fs::write(&package, keys::download(step, url)?)?;
    if let Some(key) = key {
        let keys = keys::fetch_trusted(step, "release", key)?;
        let keyring = keys::write_for_rpm(step.machine, "release", &keys)?;
        let import = Program::new("rpmkeys").arg("--import").arg(keyring);
        step.supervisor.run_checked(&import.captured())?;
    } else {
        step.supervisor.log(
            "warning: no key is known for the release package, so its signature is not checked. \
             To have it checked, set rdma_repository and rdma_key in package_mirrors",
        );
    }
    let options = Vec::from_iter(key.map(|_| "--setopt=localpkg_gpgcheck=True".to_owned()));
    dnf::install(step, &options, &[package.to_string_lossy().into_owned()])
}
