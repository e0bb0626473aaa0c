//! The package files and keys that tasks are given.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::task::system::InputFile;
use bootpack_bundle::{Content, Digest};

use crate::Check;
use crate::StepContext;
use crate::step::note::Note;

/// A package starts with its header, so its size and this many bytes stand for all of it.
const HASHED_BYTES: u64 = 4 << 20;

/// What a check says of a file that has no noted [`Header`].
pub const NOT_READ_YET: Check = Check::CannotTell("this machine has not looked into the file yet");

/// A file that programs can read. One that was fetched is removed when this is dropped.
pub struct LocalFile {
    pub path: PathBuf,
    is_fetched: bool,
}

impl LocalFile {
    /// dnf and apt-key go by a file's `extension`.
    pub fn of(file: &InputFile, extension: &str, step: &StepContext) -> Result<Self> {
        let Some(content) = &file.content else {
            let path = step.machine.path(&file.name);
            path.metadata().with_context(|| format!("cannot read {}", file.name))?;
            return Ok(Self { path, is_fetched: false });
        };
        let name = format!(".input-{:x}.{extension}", fastrand::u64(..));
        let local = Self { path: step.workspace.path(&name)?, is_fetched: true };
        match content {
            Content::Blob(blob) => {
                step.downloads.blob(blob, &fs::File::create_new(&local.path)?)?
            }
            Content::Text(_) | Content::Secret(_) => fs::write(&local.path, step.read(content)?)?,
        }
        Ok(local)
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        if self.is_fetched {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// What a file says about itself, such as a package's name and version. It is noted under the
/// file's digest, so that a later boot neither fetches the file nor starts a program to read it.
pub struct Header(Option<Note>);

impl Header {
    pub fn of(file: &InputFile, step: &StepContext) -> Self {
        let digest = match &file.content {
            Some(content) => content.measure().map(|(digest, _)| digest),
            None => digest_of_start(&step.machine.path(&file.name)),
        };
        Self(digest.map(|digest| Note::about(step, "header", &digest.to_string())))
    }

    pub fn noted(&self) -> Option<String> {
        self.0.as_ref()?.read()
    }

    pub fn note(&self, text: &str) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |note| note.write(text))
    }
}

fn digest_of_start(path: &Path) -> Option<Digest> {
    let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let mut bytes = size.to_be_bytes().to_vec();
    fs::File::open(path).ok()?.take(HASHED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(Digest::of(bytes))
}
