//! Keeping private keys out of public buckets.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::Result;
use bootpack_bundle::{Compression, bail_with};
use regex::bytes::Regex;

use crate::codes;
use crate::compile::Compiled;
use crate::lower::sources::PackedBlob;
pub use crate::spec::PRIVATE_KEY_PATTERN;
use crate::store::viewers::is_public;

static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(PRIVATE_KEY_PATTERN).expect("the pattern is fixed"));
/// Pieces overlap by more than the longest match, so that no key is split between two.
const OVERLAP: usize = 512;

pub(super) fn public_member(members: &[String]) -> Option<&String> {
    members.iter().find(|member| is_public(member))
}

/// Fails if the readers include the public and a step seems to carry a private key.
pub fn refuse_public_keys(bundle: &Compiled, readers: &[String]) -> Result<()> {
    let Some(public) = public_member(readers) else { return Ok(()) };
    let sources: HashMap<_, _> = bundle.blobs.iter().map(|it| (it.blob.sha256, it)).collect();
    let mut seen = HashSet::new();
    for step in &bundle.manifest.steps {
        let mut found = PRIVATE_KEY.is_match(&serde_json::to_vec(step)?);
        let mut compressed = HashMap::new();
        if let Some(tree) = step.action.packed_tree() {
            let parts = tree.compressed_files.iter().flat_map(|file| &file.parts);
            let blobs = tree.packs.iter().chain(parts);
            compressed.extend(blobs.map(|blob| (blob.sha256, tree.compression)));
        }
        // One search goes over all of them, since a key can lie across two parts of a file.
        let mut search = Search::default();
        for blob in step.action.blobs().filter(|blob| seen.insert(blob.sha256)) {
            // What VMs read in place is not put in the bucket.
            if let Some(source) = sources.get(&blob.sha256) {
                found = found || search.finds_key(source, compressed.get(&blob.sha256))?;
            }
        }
        if found {
            bail_with!(
                codes::KEY_IN_PUBLIC_BUCKET,
                "{:?} seems to hold a private key, and {public} could read it in the bucket: move \
                 the key to Secret Manager (`secret` or `secrets`), or keep the bucket private",
                step.id
            );
        }
    }
    Ok(())
}

#[derive(Default)]
struct Search {
    window: Vec<u8>,
    found: bool,
}

impl Search {
    fn finds_key(&mut self, source: &PackedBlob, stored_as: Option<&Compression>) -> Result<bool> {
        match stored_as {
            Some(compression) => {
                let mut stored = Vec::new();
                source.read_checked(|piece| stored.write_all(piece))?;
                io::copy(&mut compression.decoder(&stored[..])?, self)?;
            }
            None => source.read_checked(|piece| self.write_all(piece))?,
        }
        Ok(self.found)
    }
}

impl Write for Search {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.window.drain(..self.window.len().saturating_sub(OVERLAP));
        self.window.extend_from_slice(piece);
        self.found = self.found || PRIVATE_KEY.is_match(&self.window);
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
