//! Serves a packed tree's files as if each were a blob of the store.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};

use anyhow::Result;
use bootpack_bundle::{Blob, CompressedFile, Digest, PackedTree, TreeIndex};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::reader::{PackReader, unpack_part};
use crate::Downloads;

/// Files are asked for in the order of the index, so holding one pack at a time is enough.
pub struct FromPacks<'a> {
    packed: &'a PackedTree,
    index: &'a TreeIndex,
    others: &'a dyn Downloads,
    compressed: HashMap<Digest, &'a CompressedFile>,
    held: RefCell<(usize, HashMap<Digest, Vec<u8>>)>,
}

impl<'a> FromPacks<'a> {
    pub fn new(packed: &'a PackedTree, index: &'a TreeIndex, others: &'a dyn Downloads) -> Self {
        let compressed = packed.compressed_files_by_digest();
        Self { packed, index, others, compressed, held: RefCell::default() }
    }

    /// `None` for a blob that is in no pack.
    fn find(&self, blob: &Blob) -> Result<Option<Vec<u8>>> {
        let (number, files) = &mut *self.held.borrow_mut();
        if !files.contains_key(&blob.sha256) {
            let holds_it = |pack: &usize| {
                self.index.files_in(*pack).any(|(_, listed)| listed.sha256 == blob.sha256)
            };
            let mut packs = (*number..self.packed.packs.len()).chain(0..*number);
            let Some(pack) = packs.find(holds_it) else { return Ok(None) };
            *number = pack;
            files.clear();
            let stored = self.others.small_blob(&self.packed.packs[*number])?;
            let mut reader = PackReader::new(self.packed.compression, &stored[..])?;
            for (_, listed) in self.index.files_in(*number) {
                files.insert(listed.sha256, reader.next_file(listed)?.to_vec());
            }
        }
        Ok(files.get(&blob.sha256).cloned())
    }

    fn unpack(&self, stored: &CompressedFile, file: &File) -> Result<()> {
        let compression = self.packed.compression;
        let (chunks, parts): (Vec<_>, Vec<_>) = stored.chunks().unzip();
        self.others.each_blob(&parts, &|number, part| {
            unpack_part(compression, part, &chunks[number], file)
        })
    }
}

impl Downloads for FromPacks<'_> {
    fn blob(&self, blob: &Blob, mut file: &File) -> Result<()> {
        if let Some(stored) = self.compressed.get(&blob.sha256) {
            return self.unpack(stored, file);
        }
        match self.find(blob)? {
            Some(bytes) => Ok(file.write_all(&bytes)?),
            None => self.others.blob(blob, file),
        }
    }

    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        if let Some(stored) = self.compressed.get(&blob.sha256) {
            let mut file = File::from(memfd_create("content", MFdFlags::MFD_CLOEXEC)?);
            let mut bytes = Vec::new();
            self.unpack(stored, &file)?;
            file.read_to_end(&mut bytes)?;
            return Ok(bytes);
        }
        self.find(blob)?.map_or_else(|| self.others.small_blob(blob), Ok)
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        self.others.secret(version)
    }

    fn url(&self, url: &str) -> Result<Vec<u8>> {
        self.others.url(url)
    }
}
