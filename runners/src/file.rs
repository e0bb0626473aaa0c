//! The step that puts one file in place.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Content, Destination, File, Mode};

use crate::disk::{self, Metadata, Source};
use crate::{Change, Host};

const SECRET_MODE: Mode = Mode::new(0o600);

pub fn write_file(host: &dyn Host, file: &File) -> Result<Change> {
    Ok(write_with_default(host, file, disk::FILE_MODE)?.1)
}

pub(crate) fn write_with_default(
    host: &dyn Host,
    file: &File,
    default_mode: Mode,
) -> Result<(PathBuf, Change)> {
    let secret = matches!(file.content, Content::Secret(_));
    let path = path_of(host, &file.destination, secret)?;
    let mut metadata = Metadata::resolve(&file.attributes, default_mode)?;
    if secret {
        // Not a default: a file that was readable by all must not stay so with a secret in it.
        metadata.mode.get_or_insert(SECRET_MODE);
    }
    let change =
        with_source(host, &file.content, |source| match file.destination.is_temporary() {
            true => write_temporary(&path, source, &metadata)
                .with_context(|| format!("cannot write {}", path.display())),
            false => disk::write(&path, source, &metadata),
        })?;
    Ok((path, change))
}

pub(crate) fn path_of(host: &dyn Host, destination: &Destination, secret: bool) -> Result<PathBuf> {
    match destination.is_temporary() {
        true => host.temporary_path(destination.as_str(), secret),
        false => Ok(destination.as_str().into()),
    }
}

pub(crate) fn with_source(
    host: &dyn Host,
    content: &Content,
    write: impl FnOnce(Source) -> Result<Change>,
) -> Result<Change> {
    match content {
        Content::Text(text) => write(Source::Bytes(text.as_bytes())),
        Content::Blob(blob) => write(Source::Blob(blob, host)),
        Content::Secret(_) => write(Source::Bytes(&host.read(content)?)),
    }
}

/// The run's private folder goes away with the run, so nothing in it needs a sync or a rename.
fn write_temporary(path: &Path, source: Source, metadata: &Metadata) -> Result<Change> {
    let create =
        || fs::File::options().read(true).write(true).create_new(true).mode(0o600).open(path);
    let file = create().or_else(|error| fs::remove_file(path).map_or(Err(error), |()| create()))?;
    if let Err(error) = source.fill(&file) {
        // With `on_failure: continue`, a later step could otherwise use unverified bytes.
        fs::remove_file(path)?;
        return Err(error);
    }
    metadata.apply_to_new(&file)?;
    Ok(Change::Changed)
}
