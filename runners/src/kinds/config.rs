//! The step that keeps a configuration file, or a part of one, and can put it back.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Arg, Attributes, Config, Digest, Mode, Scope, Script};

use super::{Applied, Check, StepKind, Undone, script};
use crate::StepContext;
use crate::codes::CONFIG_REFUSED;
use crate::disk::marked_block::{self, Block};
use crate::disk::{self, Metadata, Source};
use crate::ledger::{FileEntry, Ledger, Original};
use crate::step::pending::{Pending, Task};
use crate::system::systemd;

impl StepKind for Config {
    /// These identify the ledger's entry, which says how the file was before.
    type UndoRecord = (PathBuf, Scope);

    fn check(&self, step: &StepContext) -> Result<Check> {
        let (ours, record) = (step.read(&self.file.content)?, record(self));
        let entries = Ledger::read(step.machine).unwrap_or_default();
        let entry = entries.files.iter().find(|entry| describes(entry, &record));
        let Some(entry) =
            entry.filter(|&entry| *entry == updated(entry.clone(), self, &ours, step))
        else {
            return Ok(Check::Differs(format!(
                "this bundle has not set {} yet",
                record.0.display()
            )));
        };
        let path = real_path(entry);
        let wanted = wanted(entry, read(&path)?.as_deref(), &ours);
        let metadata = Metadata::resolve(&self.file.attributes, disk::FILE_MODE)?;
        let difference = disk::difference(&path, Source::Bytes(&wanted), &metadata);
        Ok(difference
            .map_or(Check::InPlace, |how| Check::Differs(format!("{} {how}", path.display()))))
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let (ours, record) = (step.read(&self.file.content)?, record(self));
        let mut ledger = Ledger::open(step)?;
        let known = ledger.entries.files.iter().position(|entry| describes(entry, &record));
        let entry = match known {
            Some(index) => ledger.entries.files[index].clone(),
            None => new_entry(record)?,
        };
        let path = real_path(&entry);
        let current = read(&path)?;
        let wanted = wanted(&entry, current.as_deref(), &ours);
        if current.as_ref() != Some(&wanted) {
            if let Some(check) = &self.check {
                validate(check, &wanted, step).map_err(|error| {
                    CONFIG_REFUSED.error(format!(
                        "the new {} was refused and not written: {error:#}",
                        path.display()
                    ))
                })?;
            }
            let is_theirs = |bytes: &Vec<u8>| !entry.written.contains(&Digest::of(bytes));
            if entry.scope == Scope::File && current.as_ref().is_some_and(is_theirs) {
                step.supervisor
                    .log(&format!("replacing {}, which something else wrote", path.display()));
            }
            note_restarts(&path, &self.restarts, step)?;
        }
        if let (None, Scope::File, Original::File(_)) = (known, &entry.scope, &entry.original) {
            ledger.keep_original(&path, current.as_deref().unwrap_or_default())?;
        }
        let entry = updated(entry, self, &ours, step);
        match known {
            Some(index) => ledger.entries.files[index] = entry,
            None => ledger.entries.files.push(entry),
        }
        ledger.save()?;
        Ok(disk::write_bytes(&path, &wanted, &self.file.attributes)?.into())
    }

    fn undo_records(&self) -> Vec<(PathBuf, Scope)> {
        vec![record(self)]
    }

    /// Puts the file back as it was, unless another bundle still wants it.
    fn undo(record: &(PathBuf, Scope), step: &StepContext) -> Result<Undone> {
        let mut ledger = Ledger::open(step)?;
        let files = &mut ledger.entries.files;
        let Some(index) = files.iter().position(|entry| describes(entry, record)) else {
            return Ok(Undone::NothingToDo);
        };
        if !(files[index].holders.remove(step.run) && files[index].holders.is_empty()) {
            return ledger.save().map(|()| Undone::NothingToDo);
        }
        let entry = files.remove(index);
        let undone = restore(&entry, &ledger, step)
            .with_context(|| format!("cannot undo the change to {}", entry.path.display()))?;
        ledger.save()?;
        disk::remove_file(&ledger.original_copy(&entry.path))?;
        Ok(undone)
    }
}

fn record(config: &Config) -> (PathBuf, Scope) {
    (config.file.destination.as_str().into(), config.scope.clone())
}

fn describes(entry: &FileEntry, (path, scope): &(PathBuf, Scope)) -> bool {
    entry.path == *path && entry.scope == *scope
}

/// The entry as it is once this step has written `ours`.
fn updated(mut entry: FileEntry, config: &Config, ours: &[u8], step: &StepContext) -> FileEntry {
    entry.holders.insert(step.run.clone());
    entry.restarts.clone_from(&config.restarts);
    match entry.scope {
        Scope::File => entry.written.extend([Digest::of(ours)]),
        Scope::Section(_) => entry.written.extend(marked_block::settings(ours)),
        Scope::Block => {}
    }
    entry
}

fn wanted(entry: &FileEntry, current: Option<&[u8]>, ours: &[u8]) -> Vec<u8> {
    block_of(entry)
        .map_or_else(|| ours.to_vec(), |block| block.insert(current.unwrap_or_default(), ours))
}

fn restore(entry: &FileEntry, ledger: &Ledger, step: &StepContext) -> Result<Undone> {
    let path = real_path(entry);
    let Some(current) = read(&path)? else { return Ok(Undone::NothingToDo) };
    let block = block_of(entry);
    if block.is_none() && !entry.written.contains(&Digest::of(&current)) {
        return Ok(Undone::Kept(format!(
            "left {} alone: something else has changed it",
            path.display()
        )));
    }
    note_restarts(&entry.path, &entry.restarts, step)?;
    match (block, &entry.original) {
        (Some(block), original) => match block.remove(&current) {
            rest if *original == Original::Absent && block.is_vacant(&rest) => {
                disk::remove_file(&path)?
            }
            rest => disk::write_bytes(&path, &rest, &Attributes::default())?,
        },
        (None, Original::Absent) => disk::remove_file(&path)?,
        (None, Original::Link(target)) => disk::write_link(&path, target)?,
        (None, Original::File(attributes)) => {
            disk::write_bytes(&path, &fs::read(ledger.original_copy(&path))?, attributes)?
        }
    };
    Ok(Undone::Reverted(format!("undid the change to {}", path.display())))
}

fn new_entry((path, scope): (PathBuf, Scope)) -> Result<FileEntry> {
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
    Ok(FileEntry { path, scope, holders, original, written, restarts })
}

fn block_of(entry: &FileEntry) -> Option<Block<'_>> {
    let section = match &entry.scope {
        Scope::File => return None,
        Scope::Block => None,
        Scope::Section(name) => Some(name.as_bytes()),
    };
    Some(Block { section, written: &entry.written })
}

/// A whole file takes a link's place. A block goes into the file that the link leads to.
fn real_path(entry: &FileEntry) -> PathBuf {
    let followed = (entry.scope != Scope::File).then(|| entry.path.canonicalize().ok());
    followed.flatten().unwrap_or_else(|| entry.path.clone())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    disk::read_if_present(path).with_context(|| format!("cannot read {}", path.display()))
}

fn validate(check: &Script, candidate: &[u8], step: &StepContext) -> Result<()> {
    let path = step.workspace.path(".candidate")?;
    fs::write(&path, candidate)?;
    let mut check = check.clone();
    check.args.push(Arg::Literal(path.to_string_lossy().into_owned()));
    script::run(&check, step)
}

fn note_restarts(path: &Path, units: &[String], step: &StepContext) -> Result<()> {
    let pending = Pending::of(step);
    if path.starts_with(step.machine.path(systemd::OWN_UNIT_FOLDER)) {
        pending.add(Task::Reload)?;
    }
    units.iter().try_for_each(|unit| pending.add(Task::Restart(unit)))
}

#[cfg(test)]
mod tests;
