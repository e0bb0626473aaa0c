//! The step that puts one file in place.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Content, Destination, File, Mode};

use super::{Applied, Check, StepKind, Undone};
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Metadata, Source};
use crate::originals::{self, Edit, Held};
use crate::{Change, StepContext};

const SECRET_MODE: Mode = Mode::new(0o600);

impl StepKind for File {
    type UndoRecord = Destination;

    fn check(&self, step: &StepContext) -> Result<Check> {
        if self.destination.is_temporary() {
            return Ok(Check::CannotTell("each run writes its temporary files again"));
        }
        let (path, metadata) =
            (Path::new(self.destination.as_str()), metadata(self, disk::FILE_MODE)?);
        let difference = with_source(step, &self.content, |source| {
            Ok(disk::difference(path, source, &metadata))
        })?;
        Ok(difference
            .map_or(Check::InPlace, |how| Check::Differs(format!("{} {how}", path.display()))))
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        Ok(write(self, step, disk::FILE_MODE)?.1.into())
    }

    fn undo_records(&self) -> Vec<Destination> {
        lasting(&self.destination)
    }

    fn undo(destination: &Destination, step: &StepContext) -> Result<Undone> {
        undo(destination, step)
    }
}

/// The destination, unless it goes away with the run.
pub(super) fn lasting(destination: &Destination) -> Vec<Destination> {
    (!destination.is_temporary()).then(|| destination.clone()).into_iter().collect()
}

/// What [`crate::originals`] knows of is put back from there. Any other file may have replaced one
/// of the system's, or hold someone's work by now, so it stays.
pub(super) fn undo(destination: &Destination, step: &StepContext) -> Result<Undone> {
    let is_there = Path::new(destination.as_str()).symlink_metadata().is_ok();
    Ok(if !is_there || step.originals.prunes() && step.originals.has_paths_of(step.id)? {
        Undone::NothingToDo
    } else if step.originals.prunes() {
        Undone::Kept(format!(
            "{destination} stays: its runner has written nothing since prune_removed was set"
        ))
    } else {
        Undone::Kept(format!("{destination} stays, although its runner is gone"))
    })
}

/// Returns the path that was written.
pub(super) fn write(
    file: &File,
    step: &StepContext,
    default_mode: Mode,
) -> Result<(PathBuf, Change)> {
    let metadata = metadata(file, default_mode)?;
    let name = file.destination.as_str();
    if !file.destination.is_temporary() {
        let write = |source: Source| {
            if step.originals.prunes() {
                originals::keep(step, Path::new(name), Edit::Replace(Held::File(source.digest())))?;
            }
            disk::write(Path::new(name), source, &metadata)
        };
        return Ok((name.into(), with_source(step, &file.content, write)?));
    }
    let path = match file.content {
        Content::Secret(_) => step.workspace.secret_path(name)?,
        Content::Text(_) | Content::Blob(_) => step.workspace.path(name)?,
    };
    with_source(step, &file.content, |source| {
        write_temporary(&path, source, &metadata)
            .with_code(FILE_NOT_WRITTEN, || format!("cannot write {}", path.display()))
    })?;
    Ok((path, Change::Changed))
}

fn metadata(file: &File, default_mode: Mode) -> Result<Metadata> {
    let mut metadata = Metadata::resolve(&file.attributes, default_mode)?;
    if matches!(file.content, Content::Secret(_)) {
        // This applies to an existing file too: one that all could read must not get a secret.
        metadata.mode.get_or_insert(SECRET_MODE);
    }
    Ok(metadata)
}

pub(super) fn with_source<T>(
    step: &StepContext,
    content: &Content,
    act: impl FnOnce(Source) -> Result<T>,
) -> Result<T> {
    match content {
        Content::Text(text) => act(Source::Bytes(text.as_bytes())),
        Content::Blob(blob) => act(Source::Blob(blob, &|file| step.downloads.blob(blob, file))),
        Content::Secret(version) => act(Source::Bytes(&step.downloads.secret(version)?)),
    }
}

/// The temporary folder goes away with the run, so nothing in it needs a sync or a rename.
fn write_temporary(path: &Path, source: Source, metadata: &Metadata) -> Result<()> {
    let create =
        || fs::File::options().read(true).write(true).create_new(true).mode(0o600).open(path);
    let file = create().or_else(|error| fs::remove_file(path).map_or(Err(error), |()| create()))?;
    if let Err(error) = source.fill(&file) {
        // With `on_failure: continue`, a later step could otherwise use unverified bytes.
        fs::remove_file(path)?;
        return Err(error);
    }
    Ok(metadata.apply_to_new(&file).map(drop)?)
}

#[cfg(test)]
mod tests;
