//! Fetching a repository's signing key, and putting it where apt or rpm can read it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::SigningKey;
use bootpack_bundle::errors::WithCode;
use percent_encoding::percent_decode_str;

use super::openpgp::{self, Key};
use super::placeholders::fill;
use crate::codes::REPOSITORY_KEY_UNUSABLE;
use crate::{Machine, StepContext, disk};

/// The keys of the file that may sign the repository: the pinned one, or all if none is pinned.
pub fn fetch_trusted(step: &StepContext, repository: &str, key: &SigningKey) -> Result<Vec<Key>> {
    let read = || {
        let mut keys = openpgp::parse(&download(step, &fill(step.machine, &key.url)?)?)?;
        if let Some(pinned) = &key.fingerprint {
            let found: Vec<_> = keys.iter().filter_map(|key| key.fingerprint.clone()).collect();
            keys.retain(|key| key.fingerprint.as_ref() == Some(pinned));
            ensure!(
                !keys.is_empty(),
                "its fingerprint should be {pinned}, but the file holds {}. If the vendor has \
                 a new key, name it in package_mirrors",
                found.join(" and ")
            );
        }
        Ok(keys)
    };
    read().with_code(REPOSITORY_KEY_UNUSABLE, || {
        format!("cannot use the signing key of the repository {repository}")
    })
}

/// apt stops working when two entries for one source name different keyrings. So this is the
/// path that the vendor's instructions use, unless other keys are there.
pub fn apt_keyring(machine: &Machine, name: &str, keys: &[Key]) -> String {
    let fingerprints =
        |keys: &[Key]| Vec::from_iter(keys.iter().map(|key| key.fingerprint.clone()));
    let vendors_path = format!("/etc/apt/keyrings/{name}.asc");
    let has_other_keys = fs::read(machine.path(&vendors_path)).is_ok_and(|file| {
        !openpgp::parse(&file).is_ok_and(|found| fingerprints(&found) == fingerprints(keys))
    });
    match has_other_keys {
        true => format!("/etc/apt/keyrings/bootpack-{name}.asc"),
        false => vendors_path,
    }
}

pub fn write_for_apt(path: &Path, keys: &[Key]) -> Result<()> {
    let packets: Vec<_> = keys.iter().flat_map(|key| key.packets.iter().copied()).collect();
    write(path, &openpgp::armour(&packets))
}

/// Returns the keyring's path. rpm reads one key from each armoured block.
pub fn write_for_rpm(machine: &Machine, name: &str, keys: &[Key]) -> Result<String> {
    let text: String = keys.iter().map(|key| openpgp::armour(&key.packets)).collect();
    let keyring = format!("/etc/pki/rpm-gpg/bootpack-{name}.asc");
    write(&machine.path(&keyring), &text).map(|()| keyring)
}

pub fn download(step: &StepContext, url: &str) -> Result<Vec<u8>> {
    let Some(path) = url.strip_prefix("file://") else { return step.downloads.url(url) };
    let path = percent_decode_str(path).decode_utf8()?;
    fs::read(&*path).with_context(|| format!("cannot read {path}"))
}

fn write(path: &Path, text: &str) -> Result<()> {
    disk::write_bytes(path, text.as_bytes(), &disk::with_mode(0o644)).map(drop)
}
