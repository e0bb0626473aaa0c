//! Serves a packed tree's small files as if each were a blob of the store.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use anyhow::Result;
use bootpack_bundle::{Blob, Digest, PackedTree, TreeIndex};

use super::reader::PackReader;
use crate::Downloads;

/// Files are asked for in the order of the index, so holding one pack at a time is enough.
pub struct FromPacks<'a> {
    packed: &'a PackedTree,
    index: &'a TreeIndex,
    others: &'a dyn Downloads,
    /// The numbers of the packs that hold each content, in order.
    places: OnceCell<HashMap<Digest, Vec<usize>>>,
    held: RefCell<(usize, HashMap<Digest, Vec<u8>>)>,
}

impl<'a> FromPacks<'a> {
    pub fn new(packed: &'a PackedTree, index: &'a TreeIndex, others: &'a dyn Downloads) -> Self {
        Self { packed, index, others, places: OnceCell::new(), held: RefCell::default() }
    }

    /// `None` for a blob that is in no pack.
    fn find(&self, blob: &Blob) -> Result<Option<Vec<u8>>> {
        let (number, files) = &mut *self.held.borrow_mut();
        if !files.contains_key(&blob.sha256) {
            let Some(packs) = self.places().get(&blob.sha256) else { return Ok(None) };
            *number = *packs.iter().find(|pack| **pack >= *number).unwrap_or(&packs[0]);
            files.clear();
            let mut reader = PackReader::fetch(&self.packed.packs[*number], self.others)?;
            for (_, listed) in self.index.files_in(*number) {
                files.insert(listed.sha256, reader.next_file(listed)?.to_vec());
            }
        }
        Ok(files.get(&blob.sha256).cloned())
    }

    fn places(&self) -> &HashMap<Digest, Vec<usize>> {
        self.places.get_or_init(|| {
            let mut places = HashMap::<_, Vec<_>>::new();
            for number in 0..self.packed.packs.len() {
                for (_, listed) in self.index.files_in(number) {
                    places.entry(listed.sha256).or_default().push(number);
                }
            }
            places
        })
    }
}

impl Downloads for FromPacks<'_> {
    fn blob(&self, blob: &Blob, mut file: &File) -> Result<()> {
        match self.find(blob)? {
            Some(bytes) => Ok(file.write_all(&bytes)?),
            None => self.others.blob(blob, file),
        }
    }

    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        self.find(blob)?.map_or_else(|| self.others.small_blob(blob), Ok)
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        self.others.secret(version)
    }

    fn url(&self, url: &str) -> Result<Vec<u8>> {
        self.others.url(url)
    }
}
