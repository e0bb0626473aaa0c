//! A folder that `migrate` writes, and may write again as long as nobody has changed it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::errors::WithCode;

use crate::codes;
use crate::files::replace_file;

/// The digest of each file as it was written. It is written last, so it also covers a run that failed.
const RECORD: &str = "bootpack-files.json";

/// By their paths in the folder.
pub type Files = BTreeMap<PathBuf, File>;

pub struct File {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

impl File {
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_executable: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Current,
    /// It is missing, unfinished or of another release, and writing it loses nothing.
    Due,
    /// It holds something that `migrate` did not write.
    Changed,
}

pub struct Folder {
    pub path: PathBuf,
    pub state: State,
    files: Files,
    /// What an earlier run wrote, and this one would not.
    obsolete: Vec<PathBuf>,
}

impl Folder {
    /// Only reads what is at `path`.
    pub fn compare(path: PathBuf, files: Files) -> Result<Self> {
        let record = fs::read(path.join(RECORD)).unwrap_or_default();
        let mut record: BTreeMap<PathBuf, Digest> =
            serde_json::from_slice(&record).unwrap_or_default();
        record.retain(|name, _| name.components().all(|part| matches!(part, Component::Normal(_))));
        let mut folder = Self { path, state: State::Current, files, obsolete: Vec::new() };
        let mut states = Vec::new();
        let mut found_any = false;
        let no_longer_wanted = record.keys().filter(|name| !folder.files.contains_key(*name));
        for name in folder.files.keys().chain(no_longer_wanted) {
            let wanted = folder.files.get(name).map(|file| comparable(&file.bytes));
            let Some(found) = read_if_there(&folder.path.join(name))? else {
                states.extend(wanted.map(|_| State::Due));
                continue;
            };
            found_any = true;
            folder.obsolete.extend(wanted.is_none().then(|| name.clone()));
            states.push(match wanted {
                Some(wanted) if wanted == found => State::Current,
                Some(wanted) if wanted.starts_with(&found) => State::Due,
                _ if record.get(name) == Some(&Digest::of(&found)) => State::Due,
                _ => State::Changed,
            });
        }
        let is_empty = folder.path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let is_foreign = !found_any && !is_empty && folder.path.symlink_metadata().is_ok();
        if is_foreign || states.contains(&State::Changed) {
            folder.state = State::Changed;
        } else if states.contains(&State::Due) {
            folder.state = State::Due;
        }
        Ok(folder)
    }

    /// What is new gets the owner of `like`.
    pub fn write(&self, like: &Metadata) -> Result<()> {
        let write = || {
            for (name, file) in &self.files {
                write_file(&self.path.join(name), file, like)?;
            }
            for name in &self.obsolete {
                fs::remove_file(self.path.join(name))?;
            }
            let digests =
                (self.files.iter()).map(|(name, file)| (name, Digest::of(comparable(&file.bytes))));
            let record = serde_json::to_string_pretty(&BTreeMap::from_iter(digests))? + "\n";
            write_file(&self.path.join(RECORD), &File::plain(record), like)
        };
        write().with_code(codes::LOCAL_FILE, || format!("cannot write to {}", self.path.display()))
    }
}

/// The file, if it is new, and any new folders above it get the owner of `like`.
pub fn write_file(path: &Path, file: &File, like: &Metadata) -> Result<()> {
    let new = Vec::from_iter(path.ancestors().take_while(|path| path.symlink_metadata().is_err()));
    let written = replace_file(path, &file.bytes);
    for path in new {
        // Only root can give a file away, and only root needs to.
        lchown(path, Some(like.uid()), Some(like.gid())).ok();
    }
    written?;
    if file.is_executable {
        let mode = path.metadata()?.mode();
        fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
    }
    Ok(())
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        read => read
            .map(|bytes| Some(comparable(&bytes)))
            .with_code(codes::LOCAL_FILE, || format!("cannot read {}", path.display())),
    }
}

/// git may have changed the line endings.
fn comparable(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| *byte != b'\r').collect()
}
