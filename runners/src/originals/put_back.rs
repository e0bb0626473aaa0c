//! Putting back what the steps that are gone had replaced.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::Digest;

use crate::disk::{self, Found, Held};
use crate::replaced::{Entry, Verdict};
use crate::step::pending::{Pending, Task};
use crate::system::systemd;
use crate::{StepContext, Undone};

/// The kernel stamps files from a clock that moves in steps of this size at most.
const FILE_TIME_LAG: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Leaves the paths that are missing, since a step may yet mount their filesystem.
    BeforeSteps,
    AfterSteps,
}

/// Undoes the paths of the steps in `gone`. A path that other steps have changed too goes back all
/// the way, so the caller has those steps apply again.
pub fn put_back(step: &StepContext, gone: &BTreeSet<String>, pass: Pass) -> Result<Vec<Undone>> {
    let mut results = Vec::new();
    for mut entry in entries_of(step, gone)? {
        let path = entry.path.clone();
        let failed = || format!("cannot undo the change to {}", path.display());
        let now = disk::look(&path).with_context(failed)?.0;
        if pass == Pass::BeforeSteps && entry.verdict(&now) == Verdict::Missing {
            continue;
        }
        entry.holders.retain(|id| !gone.contains(id));
        let is_left_alone =
            pass == Pass::AfterSteps && now.held != Held::Folder && is_new(step, &path);
        let undone = match is_left_alone {
            true => Undone::NothingToDo,
            false => settle(step, &entry, &now).with_context(failed)?,
        };
        let has_entries_inside = now.held == Held::Folder && has_entries_inside(step, &path)?;
        let is_needed = !entry.holders.is_empty() || has_entries_inside;
        let entries = &mut step.originals.contents()?.entries;
        match is_needed && !matches!(undone, Undone::Reverted(_)) {
            true => entries.insert(path, entry),
            false => entries.remove(&path),
        };
        results.push(undone);
    }
    step.originals.contents()?.earlier_steps.retain(|id| !gone.contains(id));
    step.originals.rewrite()?;
    Ok(results)
}

/// What [`put_back`] would do to files and links. It changes nothing.
pub fn preview(step: &StepContext, gone: &BTreeSet<String>) -> Result<Vec<Undone>> {
    let mut results = Vec::new();
    for entry in entries_of(step, gone)? {
        let (now, path) = (disk::look(&entry.path)?.0, entry.path.display());
        results.push(match restorable(step, &entry, &now) {
            _ if now.held == Held::Folder => Undone::NothingToDo,
            Ok(original) if original.held == Held::Absent => {
                Undone::Reverted(format!("remove {path}"))
            }
            Ok(_) => Undone::Reverted(format!("put back {path}")),
            Err(undone) => undone,
        });
    }
    Ok(results)
}

/// What is inside a folder comes before the folder. One that waits to be emptied has no holders.
fn entries_of(step: &StepContext, gone: &BTreeSet<String>) -> Result<Vec<Entry>> {
    let is_due = |entry: &&Entry| entry.holders.is_empty() || !entry.holders.is_disjoint(gone);
    Ok(step.originals.contents()?.entries.values().rev().filter(is_due).cloned().collect())
}

fn has_entries_inside(step: &StepContext, folder: &Path) -> Result<bool> {
    let contents = step.originals.contents()?;
    let mut later = contents.entries.range(folder.to_owned()..).map(|(path, _)| path);
    Ok(later.find(|path| *path != folder).is_some_and(|path| path.starts_with(folder)))
}

/// Whether a step of this run has written the path.
fn is_new(step: &StepContext, path: &Path) -> bool {
    let changed = path.symlink_metadata().and_then(|status| status.modified());
    changed.is_ok_and(|time| time + FILE_TIME_LAG >= step.machine.detected_at)
}

/// The original, or else what to say about leaving the path as it is.
fn restorable<'a>(step: &StepContext, entry: &'a Entry, now: &Found) -> Result<&'a Found, Undone> {
    let kept = |why: &str| Undone::Kept(format!("{} stays: {why}", entry.path.display()));
    match entry.verdict(now) {
        Verdict::AsBefore | Verdict::Missing => Err(Undone::NothingToDo),
        Verdict::ChangedSince => Err(kept("something else has changed it since it was written")),
        Verdict::OriginalUnknown => Err(kept(
            "its runner first ran without prune_removed, so what it replaced is not known",
        )),
        Verdict::Restore(original) => match &original.held {
            Held::File(digest) if original.held != now.held && copy(step, digest).is_none() => {
                Err(kept("there is no copy of the file that it replaced"))
            }
            Held::Other => Err(kept("what it replaced was no file, link or folder")),
            _ => Ok(original),
        },
    }
}

fn copy(step: &StepContext, digest: &Digest) -> Option<Vec<u8>> {
    fs::read(step.originals.copy(digest)).ok().filter(|bytes| Digest::of(bytes) == *digest)
}

/// `entry` has only the holders that remain.
fn settle(step: &StepContext, entry: &Entry, now: &Found) -> Result<Undone> {
    let path = entry.path.as_path();
    let original = match restorable(step, entry, now) {
        Ok(original) => original,
        Err(undone) => return Ok(undone),
    };
    if now.held == Held::Folder
        && original.held != Held::Folder
        && !(entry.holders.is_empty() && disk::remove_empty_folder(path))
    {
        return Ok(Undone::NothingToDo);
    }
    if path.starts_with(step.machine.path(systemd::OWN_UNIT_FOLDER)) {
        Pending::of(step).add(Task::Reload)?;
        if original.held == Held::Absent && entry.holders.is_empty() {
            systemd::disable_before_removal(step, path)?;
        }
    }
    match &original.held {
        Held::Absent => {
            disk::remove_file(path)?;
            return Ok(Undone::Reverted(format!("removed {}", path.display())));
        }
        Held::File(digest) => match copy(step, digest) {
            Some(bytes) => disk::write_bytes(path, &bytes, &original.attributes)?,
            None => disk::set_attributes(path, &original.attributes)?,
        },
        Held::Link(target) => disk::write_owned_link(path, target, &original.attributes)?,
        Held::Folder if now.held == Held::Folder => {
            disk::create_folder(path, &original.attributes)?
        }
        Held::Folder => disk::remove_file(path)? | disk::create_folder(path, &original.attributes)?,
        Held::Other => return Ok(Undone::NothingToDo),
    };
    Ok(Undone::Reverted(format!("put back {}", path.display())))
}
