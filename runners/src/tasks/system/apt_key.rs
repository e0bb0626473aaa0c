//! The `apt_key` module.

use std::fs;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::system::{AptKey, InputFile};

use crate::Check;
use crate::step::note::Note;
use crate::system::packages::input_file::{Header, LocalFile, NOT_READ_YET};
use crate::system::packages::{apt, openpgp};
use crate::{Change, Program, StepContext, disk};

const MAIN_KEYRING: &str = "/etc/apt/trusted.gpg";
const KEYRING_FOLDER: &str = "/etc/apt/trusted.gpg.d";

pub fn check(wanted: &AptKey, step: &StepContext) -> Result<Check> {
    let Some(id) = known_id(wanted, step) else { return Ok(NOT_READ_YET) };
    let is_unconfirmed = unconfirmed(&id, step).read().is_some();
    Ok(match (is_in_keyrings(wanted, &id, step), wanted.absent) {
        (true, true) => Check::Differs(format!("the key {id} is trusted")),
        (false, true) => Check::InPlace,
        (true, false) if !is_unconfirmed => Check::InPlace,
        (_, false) => Check::Differs(format!("the key {id} is not trusted")),
    })
}

pub fn apply(wanted: &AptKey, step: &StepContext) -> Result<Change> {
    let file = || wanted.file.as_ref().context("the task names no key");
    let id = known_id(wanted, step).map_or_else(|| read_id(file()?, step), Ok)?;
    let (unconfirmed, mut change) = (unconfirmed(&id, step), Change::Unchanged);
    if is_listed(wanted, &id, step)? == wanted.absent {
        if wanted.absent {
            step.supervisor.run_checked(&apt_key(wanted).args(["del", &id[id.len() - 8..]]))?;
        } else {
            let file = LocalFile::of(file()?, "key", step)?;
            unconfirmed.write(&id)?;
            step.supervisor.run_checked(&apt_key(wanted).arg("add").arg(&file.path))?;
        }
        ensure!(
            is_listed(wanted, &id, step)? != wanted.absent,
            "apt-key had no effect on {id}: check that it is the id of the key, and that the key \
             has not expired"
        );
        change = Change::Changed;
    }
    unconfirmed.remove().map(|()| change)
}

/// This exists until apt-key has listed a key that was added. It never lists one that has expired.
fn unconfirmed(id: &str, step: &StepContext) -> Note {
    Note::about(step, "unconfirmed", id)
}

fn known_id(wanted: &AptKey, step: &StepContext) -> Option<String> {
    wanted.id.clone().or_else(|| Header::of(wanted.file.as_ref()?, step).noted())
}

fn read_id(file: &InputFile, step: &StepContext) -> Result<String> {
    let keys = openpgp::parse(&fs::read(&LocalFile::of(file, "key", step)?.path)?)?;
    let fingerprint = keys[0].fingerprint.as_ref().context("it is not a key of version 4")?;
    let id = &fingerprint[fingerprint.len() - 16..];
    Header::of(file, step).note(id).map(|()| id.to_owned())
}

fn is_in_keyrings(wanted: &AptKey, id: &str, step: &StepContext) -> bool {
    let keyrings = match &wanted.keyring {
        Some(keyring) => vec![step.machine.path(keyring)],
        None => (disk::entries(step.machine.path(KEYRING_FOLDER)))
            .filter(|path| path.extension().is_some_and(|it| it == "gpg" || it == "asc"))
            .chain([step.machine.path(MAIN_KEYRING)])
            .collect(),
    };
    // The main keyring is the likeliest, since apt-key adds to it.
    let keys = keyrings.iter().rev().filter_map(|path| openpgp::parse(&fs::read(path).ok()?).ok());
    keys.flatten().flat_map(|key| key.all_fingerprints()).any(|found| found.ends_with(id))
}

fn is_listed(wanted: &AptKey, id: &str, step: &StepContext) -> Result<bool> {
    let list = apt_key(wanted).args(["adv", "--list-public-keys", "--with-colons"]);
    Ok(step.supervisor.run_checked(&list)?.stdout_text().lines().any(|line| {
        let fields: Vec<_> = line.split(':').collect();
        matches!(fields[..], ["pub" | "sub", validity, _, _, found, ..]
            if validity != "e" && found.ends_with(id))
    }))
}

fn apt_key(wanted: &AptKey) -> Program {
    let keyring = wanted.keyring.iter().flat_map(|path| ["--keyring", path]);
    apt::unattended("apt-key").args(keyring).captured()
}
