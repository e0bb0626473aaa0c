//! The entries of a folder or an archive, with the place where each file's bytes wait.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bootpack_bundle::{Digest, Mode, ensure_with, limits};
use walkdir::{DirEntry, WalkDir};

use super::local_blob::PackedBlob;
use crate::{codes, parallel};

#[derive(Default)]
pub struct Listing {
    /// By relative path, which puts each folder before what it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Holds the small files of an archive, one after another.
    pub spool: Option<File>,
    /// The times that files must get, in seconds and nanoseconds since 1970.
    pub modified: HashMap<String, (i64, u32)>,
}

#[derive(Clone)]
pub enum Entry {
    Folder(Mode),
    Link(String),
    SmallFile(Mode, SmallFile),
    LargeFile(Mode, Box<PackedBlob>),
}

#[derive(Clone)]
pub struct SmallFile {
    pub size: u64,
    pub sha256: Digest,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    File(PathBuf),
    /// At this offset of the spool.
    Spooled(u64),
}

impl Listing {
    /// `entries` is what [`Self::walk`] found in `top`.
    pub fn of_folder(top: &Path, entries: &[DirEntry]) -> Result<Self> {
        let entries = parallel::try_map(entries, parallel::cores(), |entry| {
            let path = entry.path();
            let found =
                read_entry(entry).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path.strip_prefix(top)?.to_owned(), found))
        })?;
        Ok(Self { entries: entries.into_iter().collect(), ..Self::default() })
    }

    /// All that is in the folder, in a fixed order. Links are not followed.
    pub fn walk(top: &Path) -> Result<Vec<DirEntry>> {
        Ok(WalkDir::new(top)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .collect::<Result<_, _>>()?)
    }

    pub fn read(&self, file: &SmallFile) -> Result<Vec<u8>> {
        match (&file.place, &self.spool) {
            (Place::Spooled(offset), Some(spool)) => {
                let mut bytes = vec![0; file.size as usize];
                spool.read_exact_at(&mut bytes, *offset)?;
                Ok(bytes)
            }
            (Place::Spooled(_), None) => bail!("the unpacked files are gone"),
            (Place::File(path), _) => {
                let bytes = read_small(path)?;
                ensure_with!(
                    Digest::of(&bytes) == file.sha256,
                    codes::SOURCE_CHANGED,
                    "{} changed while it was being published: publish again",
                    path.display()
                );
                Ok(bytes)
            }
        }
    }
}

fn read_entry(entry: &DirEntry) -> Result<Entry> {
    let (path, status) = (entry.path(), entry.metadata()?);
    let mode = Mode::new(status.permissions().mode());
    Ok(if status.is_dir() {
        Entry::Folder(mode)
    } else if status.is_symlink() {
        Entry::Link(utf8(&fs::read_link(path)?)?.to_owned())
    } else if !status.is_file() {
        bail!("it is not a file, folder or link")
    } else if status.len() > limits::PACKED_FILE_BYTES {
        Entry::LargeFile(mode, Box::new(PackedBlob::of_file(path)?))
    } else {
        let bytes = read_small(path)?;
        let (size, sha256) = (bytes.len() as u64, Digest::of(&bytes));
        Entry::SmallFile(mode, SmallFile { size, sha256, place: Place::File(path.to_owned()) })
    })
}

fn read_small(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes =
        Vec::with_capacity(file.metadata()?.len().min(limits::PACKED_FILE_BYTES) as usize);
    file.take(limits::PACKED_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() as u64 <= limits::PACKED_FILE_BYTES, "it grew while it was read");
    Ok(bytes)
}

pub fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))
}
