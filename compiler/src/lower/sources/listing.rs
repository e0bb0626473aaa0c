//! The entries of a folder or an archive, with the place where each file's bytes wait.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bootpack_bundle::{
    Blob, Content, Digest, Mode, PackedTree, Tree, TreeEntry, TreeNode, ensure_with, limits,
};
use walkdir::{DirEntry, WalkDir};

use super::local_blob::PackedBlob;
use crate::{codes, parallel};

#[derive(Default)]
pub struct Listing {
    /// By relative path, which puts each folder before what it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Holds the small files of an archive, one after another.
    pub spool: Option<File>,
}

#[derive(Clone)]
pub enum Entry {
    Folder(Mode),
    Link(String),
    File(Mode, ListedFile),
}

#[derive(Clone)]
pub struct ListedFile {
    pub size: u64,
    pub sha256: Digest,
    /// The time that it must get, in seconds and nanoseconds since 1970.
    pub modified: Option<(i64, u32)>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    File(PathBuf),
    /// At this offset of the spool.
    Spooled(u64),
    /// It is too large for a pack.
    Alone(Box<PackedBlob>),
    /// It was only measured.
    Nowhere,
}

impl ListedFile {
    pub fn of_bytes(bytes: &[u8], place: Place) -> Self {
        Self { size: bytes.len() as u64, sha256: Digest::of(bytes), modified: None, place }
    }

    pub fn alone(whole: PackedBlob) -> Self {
        let Blob { size, sha256, .. } = whole.blob;
        Self { size, sha256, modified: None, place: Place::Alone(Box::new(whole)) }
    }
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

    /// The bytes of a small file.
    pub fn read(&self, file: &ListedFile) -> Result<Vec<u8>> {
        match (&file.place, &self.spool) {
            (Place::Spooled(offset), Some(spool)) => {
                let mut bytes = vec![0; file.size as usize];
                spool.read_exact_at(&mut bytes, *offset)?;
                Ok(bytes)
            }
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
            _ => bail!("the unpacked files are gone"),
        }
    }

    /// Gives `packed` its fingerprint and its totals. The fingerprint counts the files in
    /// `source_modes` with that mode.
    pub fn summarize(
        self,
        mut packed: PackedTree,
        source_modes: &BTreeMap<String, Mode>,
    ) -> Result<PackedTree> {
        let mut entries = Vec::with_capacity(self.entries.len());
        for (path, entry) in self.entries {
            let path = utf8(&path)?.to_owned();
            let node = match entry {
                Entry::Folder(mode) => TreeNode::Folder { mode },
                Entry::Link(target) => TreeNode::Link { target },
                Entry::File(mode, ListedFile { size, sha256, .. }) => {
                    packed.files += 1;
                    packed.bytes += size;
                    let mode = source_modes.get(&path).copied().unwrap_or(mode);
                    TreeNode::File { mode, content: Content::Blob(Blob::unchunked(sha256, size)) }
                }
            };
            entries.push(TreeEntry { path, node });
        }
        let destination = packed.destination.clone();
        let tree = Tree { destination, attributes: packed.attributes.clone(), entries };
        Ok(PackedTree { fingerprint: tree.into_fingerprint(), ..packed })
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
        Entry::File(mode, ListedFile::alone(PackedBlob::of_file(path)?))
    } else {
        Entry::File(mode, ListedFile::of_bytes(&read_small(path)?, Place::File(path.to_owned())))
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
