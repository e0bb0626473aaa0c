//! The step that puts one file in place.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Content, File, Mode};

use super::StepKind;
use crate::claims::Edit;
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Held, Metadata, Source};
use crate::effects::{Effects, Named, Reach, Write};
use crate::{Machine, Pass};

const SECRET_MODE: Mode = Mode::new(0o600);
pub(super) const TEMPORARY: &str = "each run writes its temporary files again";

impl StepKind for File {
    fn effects(&self, _: &Machine) -> Effects {
        let secret =
            if let Content::Secret(version) = &self.content { Some(version.clone()) } else { None };
        let named =
            Named { mode: secret.is_some(), ..Named::default() }.or(Named::of(&self.attributes));
        let write = Write::file(self.destination.as_str(), &self.content, named);
        let writes = Vec::from_iter((!self.destination.is_temporary()).then_some(write));
        Effects { secrets: Vec::from_iter(secret), ..Effects::of(Reach::Paths, writes) }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        write(self, pass, disk::FILE_MODE, |path, edit| pass.is_covered(path, edit)).map(drop)
    }
}

/// Returns the file's path. `is_left_out` is asked before a change.
pub(super) fn write(
    file: &File,
    pass: &Pass,
    default_mode: Mode,
    is_left_out: impl Fn(&Path, &Edit) -> bool,
) -> Result<PathBuf> {
    let step = pass.step;
    let name = file.destination.as_str();
    if file.destination.is_temporary() {
        pass.always_needs(TEMPORARY)?;
        let metadata = metadata(file, default_mode)?;
        let path = match file.content {
            Content::Secret(_) => step.workspace.secret_path(name)?,
            Content::Text(_) | Content::Blob(_) => step.workspace.path(name)?,
        };
        let write = |source: Source| {
            write_temporary(&path, source, &metadata)
                .with_code(FILE_NOT_WRITTEN, || format!("cannot write {}", path.display()))
        };
        return step.with_source(&file.content, write).map(|()| path);
    }
    let path = Path::new(name);
    let metadata = metadata(file, default_mode)?;
    step.with_source(&file.content, |source| {
        let Some(difference) = disk::difference(path, source, &metadata) else { return Ok(()) };
        let edit = Edit::whole(Held::File(source.digest())).with(metadata);
        if !is_left_out(path, &edit) {
            pass.will_change(path, difference, edit)?;
            disk::write(path, source, &metadata)?;
        }
        Ok(())
    })?;
    pass.confirm_claims().map(|()| path.to_owned())
}

fn metadata(file: &File, default_mode: Mode) -> Result<Metadata> {
    let mut metadata = Metadata::resolve(&file.attributes, default_mode)?;
    if matches!(file.content, Content::Secret(_)) {
        // This applies to an existing file too: one that all could read must not get a secret.
        metadata.mode.get_or_insert(SECRET_MODE);
    }
    Ok(metadata)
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
