//! The files of packed trees, which a manifest does not list.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{
    Action, Blob, Compression, Content, Digest, PackedTree, Step, Tree, TreeEntry, ensure_with,
};

use super::Bundle;
use crate::codes::BUNDLE_NOT_VERIFIED as NOT_VERIFIED;

/// Where each small file is, of the trees whose index has been read.
#[derive(Default)]
pub(super) struct PackedFiles(Mutex<HashMap<Digest, (Arc<Pack>, u64)>>);

struct Pack {
    blob: Blob,
    compression: Compression,
    /// Of its files together.
    size: u64,
    unpacked: Mutex<Option<File>>,
}

/// A step with every file that it carries.
pub(super) struct ListedStep<'a> {
    /// A packed tree has become the tree that it stands for.
    pub step: Cow<'a, Step>,
    /// The archive of a compiled task, which has no place in the step itself.
    unpacked_by_task: Option<Action>,
    pub is_packed: bool,
}

impl ListedStep<'_> {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        [&self.step.action].into_iter().chain(&self.unpacked_by_task)
    }

    pub fn contents(&self) -> Vec<(String, &Content)> {
        self.actions().flat_map(Action::contents).collect()
    }

    /// Leaves out of two large trees the entries that both have alike.
    pub fn drop_shared_entries(&mut self, other: &mut Self) {
        let Some((own, others)) = self.large_tree().zip(other.large_tree()) else { return };
        if own.destination != others.destination {
            return;
        }
        for tree in [&mut *own, &mut *others] {
            tree.entries.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        }
        let shared = |entries: &[TreeEntry], others: &[TreeEntry]| {
            let is_shared = |entry: &TreeEntry| {
                let found = others.binary_search_by(|other| other.path.cmp(&entry.path));
                found.is_ok_and(|at| others[at] == *entry)
            };
            Vec::from_iter(entries.iter().map(is_shared)).into_iter()
        };
        let marks = [shared(&own.entries, &others.entries), shared(&others.entries, &own.entries)];
        for (tree, mut is_shared) in [own, others].into_iter().zip(marks) {
            tree.entries.retain(|_| is_shared.next() == Some(false));
        }
    }

    fn large_tree(&mut self) -> Option<&mut Tree> {
        if !self.is_packed {
            return None;
        }
        let action = self.unpacked_by_task.as_mut().unwrap_or(&mut self.step.to_mut().action);
        if let Action::Tree(tree) = action { Some(tree) } else { None }
    }
}

impl Bundle<'_> {
    pub(super) fn listed<'s>(&self, step: &'s Step) -> Result<ListedStep<'s>> {
        let Some(packed) = step.action.packed_tree() else {
            return Ok(ListedStep {
                step: Cow::Borrowed(step),
                unpacked_by_task: None,
                is_packed: false,
            });
        };
        let (mut step, mut tree) = (step.clone(), Some(Action::Tree(self.read_index(packed)?)));
        if let Some(tree) = tree.take_if(|_| matches!(step.action, Action::PackedTree(_))) {
            step.action = tree;
        }
        Ok(ListedStep { step: Cow::Owned(step), unpacked_by_task: tree, is_packed: true })
    }

    fn read_index(&self, packed: &PackedTree) -> Result<Tree> {
        let index = packed.read_index(self.stored_copy(&packed.index)?);
        let index = index.with_code(NOT_VERIFIED, || "cannot list the files of a tree")?;
        let mut places = self.packed_files.0.lock().expect("no holder of the lock panics");
        for (number, blob) in packed.packs.iter().enumerate() {
            let size = index.files_in(number).map(|(_, file)| file.size).sum();
            let compression = packed.compression;
            let pack = Arc::new(Pack {
                blob: blob.clone(),
                compression,
                size,
                unpacked: Mutex::default(),
            });
            index.files_in(number).fold(0, |offset, (_, file)| {
                places.insert(file.sha256, (pack.clone(), offset));
                offset + file.size
            });
        }
        Ok(index.tree)
    }

    /// The verified bytes of a file that is in a pack. `None` for any other.
    pub(super) fn packed_file(&self, file: &Blob) -> Result<Option<Vec<u8>>> {
        let places = || self.packed_files.0.lock().expect("no holder of the lock panics");
        let Some((pack, offset)) = places().get(&file.sha256).cloned() else { return Ok(None) };
        let mut unpacked = pack.unpacked.lock().expect("no holder of the lock panics");
        let unpacked = match &mut *unpacked {
            Some(unpacked) => unpacked,
            none => none.insert(self.unpack(&pack)?),
        };
        let mut bytes = vec![0; file.size.min(pack.size) as usize];
        ensure_with!(
            unpacked.read_exact_at(&mut bytes, offset).is_ok() && Digest::of(&bytes) == file.sha256,
            NOT_VERIFIED,
            "the pack {} does not hold the file {} that its index lists",
            pack.blob.sha256,
            file.sha256
        );
        Ok(Some(bytes))
    }

    fn unpack(&self, pack: &Pack) -> Result<File> {
        let mut unpacked = tempfile::tempfile()?;
        self.decompress(pack.compression, &pack.blob, pack.size, &mut unpacked)?;
        Ok(unpacked)
    }

    /// `None` for a file that no tree stores in compressed parts.
    pub(super) fn parts_of(&self, file: &Blob) -> Option<(Compression, &[Blob])> {
        let mut trees = self.manifest().steps.iter().filter_map(|step| step.action.packed_tree());
        trees.find_map(|tree| {
            let stored = tree.compressed_files.iter().rfind(|stored| stored.file == *file)?;
            Some((tree.compression, &stored.parts[..]))
        })
    }

    /// Writes the file's first `most` chunks to `out`, which must be thrown away after an error.
    pub(super) fn copy_parts(
        &self,
        compression: Compression,
        parts: &[Blob],
        file: &Blob,
        most: usize,
        out: &mut dyn Write,
    ) -> Result<()> {
        let chunks = file.chunks().into_iter().zip(parts);
        let unpacked = chunks.map(|(chunk, part)| {
            let mut unpacked = tempfile::tempfile()?;
            self.decompress(compression, part, chunk.size, &mut unpacked)?;
            unpacked.rewind()?;
            Ok(unpacked)
        });
        let mut joined = Joined { files: unpacked, current: None, failure: None };
        let shown = format!("the unpacked file {}", file.sha256);
        let copied = Self::copy_checked(&mut joined, &shown, file, most, out);
        joined.failure.map_or(copied, Err)
    }

    fn decompress(
        &self,
        compression: Compression,
        blob: &Blob,
        size: u64,
        out: &mut File,
    ) -> Result<()> {
        let mut decoder = compression.decoder(self.stored_copy(blob)?)?.take(size);
        let mut out = BufWriter::with_capacity(256 << 10, out);
        let copied = io::copy(&mut decoder, &mut out).and_then(|_| out.flush());
        copied.with_code(NOT_VERIFIED, || format!("cannot unpack {}", blob.sha256))
    }
}

/// Reads one file after another. It ends early at one that cannot be had.
struct Joined<Files> {
    files: Files,
    current: Option<File>,
    failure: Option<anyhow::Error>,
}

impl<Files: Iterator<Item = Result<File>>> Read for Joined<Files> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(count @ 1..) =
                self.current.as_mut().map(|file| file.read(buffer)).transpose()?
            {
                return Ok(count);
            }
            match self.files.next() {
                Some(Ok(file)) => self.current = Some(file),
                ended => {
                    self.failure = ended.and_then(Result::err);
                    return Ok(0);
                }
            }
        }
    }
}
