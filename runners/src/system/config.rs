//! The step that keeps a configuration file, or a part of one, and can put it back.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Arg, Attributes, Config, Digest, Mode, Scope, Script};

use super::block::{self, Block};
use super::ledger::{self, FileEntry, Ledger, Original};
use super::owed::{Debt, Owed};
use crate::{Change, Host, disk, script};

const UNIT_FOLDER: &str = "/etc/systemd/system";

pub fn apply_config(host: &dyn Host, config: &Config) -> Result<Change> {
    let ours = host.read(&config.file.content)?;
    let mut ledger = Ledger::open()?;
    let known = ledger.entries.files.iter().position(|entry| describes(entry, config));
    let mut entry = match known {
        Some(index) => ledger.entries.files[index].clone(),
        None => new_entry(config)?,
    };
    let path = real_path(&entry);
    let current = read(&path)?;
    let wanted = match block_of(&entry) {
        None => ours.clone(),
        Some(block) => block.insert(text(&path, &current)?, str::from_utf8(&ours)?).into_bytes(),
    };
    let differs = current.as_ref() != Some(&wanted);
    if let Some(check) = config.check.as_ref().filter(|_| differs) {
        validate(host, check, &wanted)
            .with_context(|| format!("the new {} was refused and not written", path.display()))?;
    }

    if let (None, Scope::File, Original::File(_)) = (known, &entry.scope, &entry.original) {
        let bytes = current.as_deref().unwrap_or_default();
        disk::write_bytes(&ledger::original_copy(&path), bytes, &ledger::with_mode(0o600))?;
    }
    let is_theirs = |bytes: &Vec<u8>| !entry.written.contains(&Digest::of(bytes));
    if differs && entry.scope == Scope::File && current.as_ref().is_some_and(is_theirs) {
        host.log(&format!("replacing {}, which something else wrote", path.display()));
    }
    entry.holders.insert(ledger::holder(host));
    entry.restarts.clone_from(&config.restarts);
    match entry.scope {
        Scope::File => entry.written.extend([Digest::of(&ours)]),
        Scope::Section(_) => entry.written.extend(block::settings(str::from_utf8(&ours)?)),
        Scope::Block => {}
    }
    if differs {
        owe_for(host, &entry)?;
    }
    match known {
        Some(index) => ledger.entries.files[index] = entry,
        None => ledger.entries.files.push(entry),
    }
    ledger.save()?;
    disk::write_bytes(&path, &wanted, &config.file.attributes)
}

pub fn undo_dropped(host: &dyn Host, kept: &[&Config]) -> Result<()> {
    let Some(mut ledger) = Ledger::open_existing()? else { return Ok(()) };
    let holder = ledger::holder(host);
    for index in (0..ledger.entries.files.len()).rev() {
        let entry = &mut ledger.entries.files[index];
        let dropped = !kept.iter().any(|config| describes(entry, config));
        if dropped && entry.holders.remove(&holder) && entry.holders.is_empty() {
            let entry = ledger.entries.files.remove(index);
            undo(host, &entry)
                .with_context(|| format!("cannot undo the change to {}", entry.path.display()))?;
            ledger.save()?;
            disk::remove_file(&ledger::original_copy(&entry.path))?;
        }
    }
    ledger.save()
}

fn undo(host: &dyn Host, entry: &FileEntry) -> Result<()> {
    let path = real_path(entry);
    let current = read(&path)?;
    let Some(bytes) = &current else { return Ok(()) };
    let block = block_of(entry);
    if block.is_none() && !entry.written.contains(&Digest::of(bytes)) {
        host.log(&format!("left {} alone: something else has changed it", path.display()));
        return Ok(());
    }
    owe_for(host, entry)?;
    match (block, &entry.original) {
        (Some(block), original) => match block.remove(text(&path, &current)?) {
            rest if *original == Original::Absent && block.is_vacant(&rest) => {
                disk::remove_file(&path)?
            }
            rest => disk::write_bytes(&path, rest.as_bytes(), &Attributes::default())?,
        },
        (None, Original::Absent) => disk::remove_file(&path)?,
        (None, Original::Link(target)) => disk::write_link(&path, target)?,
        (None, Original::File(attributes)) => {
            disk::write_bytes(&path, &fs::read(ledger::original_copy(&path))?, attributes)?
        }
    };
    host.log(&format!("undid the change to {}: its option is no longer set", path.display()));
    Ok(())
}

fn describes(entry: &FileEntry, config: &Config) -> bool {
    entry.path == Path::new(config.file.destination.as_str()) && entry.scope == config.scope
}

fn new_entry(config: &Config) -> Result<FileEntry> {
    let path = PathBuf::from(config.file.destination.as_str());
    let original = match path.symlink_metadata() {
        Ok(status) if status.is_symlink() => Original::Link(fs::read_link(&path)?),
        Ok(status) => Original::File(Attributes {
            mode: Some(Mode::new(status.mode())),
            owner: Some(status.uid().to_string()),
            group: Some(status.gid().to_string()),
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Original::Absent,
        Err(error) => return Err(error).context(format!("cannot read {}", path.display())),
    };
    let (holders, written, restarts) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    Ok(FileEntry { path, scope: config.scope.clone(), holders, original, written, restarts })
}

fn block_of(entry: &FileEntry) -> Option<Block<'_>> {
    let section = match &entry.scope {
        Scope::File => return None,
        Scope::Block => None,
        Scope::Section(name) => Some(name.as_str()),
    };
    Some(Block { section, written: &entry.written })
}

/// A whole file takes a link's place. A block goes into the file that the link leads to.
fn real_path(entry: &FileEntry) -> PathBuf {
    let followed = (entry.scope != Scope::File).then(|| entry.path.canonicalize().ok());
    followed.flatten().unwrap_or_else(|| entry.path.clone())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn text<'a>(path: &Path, bytes: &'a Option<Vec<u8>>) -> Result<&'a str> {
    str::from_utf8(bytes.as_deref().unwrap_or_default())
        .with_context(|| format!("cannot edit {}, which is not UTF-8 text", path.display()))
}

fn validate(host: &dyn Host, check: &Script, candidate: &[u8]) -> Result<()> {
    let path = host.temporary_path(".candidate", false)?;
    fs::write(&path, candidate)?;
    let mut check = check.clone();
    check.args.push(Arg::Literal(path.to_string_lossy().into_owned()));
    script::run_script(host, &check).map(drop)
}

fn owe_for(host: &dyn Host, entry: &FileEntry) -> Result<()> {
    let owed = Owed::of(host);
    if entry.path.starts_with(UNIT_FOLDER) {
        owed.add(Debt::Reload)?;
    }
    entry.restarts.iter().try_for_each(|unit| owed.add(Debt::Restart(unit)))
}
