//! Turns bytes, files and folders into manifest content, keeping track of the blobs that result.

mod remote;
mod trees;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Content, Digest, Origin, PackedTree};
use bytes::Bytes;

use super::sources::{Cache, Fetcher, PackedBlob};
use crate::spec::{CarriedKey, PinsFile, Remote, codes};

/// Text up to this size travels in the manifest, and so costs a VM no request.
const INLINE_BYTES: usize = 64 << 10;
/// Past this total, text becomes blobs as well, to keep the manifest within its limit.
const INLINE_TOTAL_BYTES: usize = 16 << 20;

/// The default one downloads nothing, so what it makes of a URL can only be looked at.
#[derive(Debug, Clone, Default)]
pub struct Packer {
    blobs: BTreeMap<Digest, PackedBlob>,
    inline_total: usize,
    fetcher: Option<Fetcher>,
    cache: OnceLock<Cache>,
    pub(super) pins: Arc<PinsFile>,
    /// Those of the step that is being made.
    origins: Vec<Origin>,
    /// The blobs that stand for downloads without a pin.
    placeholders: BTreeSet<Digest>,
    /// Each tree of a task, with the form of it that the task's fingerprint is taken of.
    trees_of_tasks: Vec<(PackedTree, PackedTree)>,
    /// Every URL that was asked for.
    pub remotes: Vec<Remote>,
    /// Private keys in archives that could sign bundles.
    pub carried_keys: Vec<CarriedKey>,
}

impl Packer {
    pub fn fetching(fetcher: Fetcher) -> Self {
        Self { fetcher: Some(fetcher), ..Self::default() }
    }

    pub fn bytes(&mut self, bytes: impl Into<Bytes>) -> Content {
        let bytes = bytes.into();
        self.inline(&bytes).unwrap_or_else(|| Content::Blob(self.blob(bytes)))
    }

    /// Stores the bytes as a blob, whatever they are.
    pub fn blob(&mut self, bytes: Bytes) -> Blob {
        self.keep(PackedBlob::of_bytes(bytes))
    }

    pub fn file(&mut self, path: &Path) -> Result<Content> {
        self.read(path)
            .with_code(codes::SOURCE_UNUSABLE, || format!("cannot read {}", path.display()))
    }

    pub fn into_blobs(self) -> Vec<PackedBlob> {
        self.blobs.into_values().collect()
    }

    fn read(&mut self, path: &Path) -> Result<Content> {
        // A pipe or device could not be read again for the upload.
        ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
        let mut start = Vec::new();
        fs::File::open(path)?.take(INLINE_BYTES as u64 + 1).read_to_end(&mut start)?;
        match self.inline(&start) {
            Some(content) => Ok(content),
            None => Ok(Content::Blob(self.keep(PackedBlob::of_file(path)?))),
        }
    }

    fn inline(&mut self, bytes: &[u8]) -> Option<Content> {
        if bytes.len() > INLINE_BYTES || bytes.contains(&0) {
            return None;
        }
        let text = str::from_utf8(bytes).ok()?;
        let total = self.inline_total + serde_json::to_string(text).ok()?.len();
        (total <= INLINE_TOTAL_BYTES).then(|| {
            self.inline_total = total;
            Content::Text(text.to_owned())
        })
    }

    fn keep(&mut self, packed: PackedBlob) -> Blob {
        self.blobs.entry(packed.blob.sha256).or_insert(packed).blob.clone()
    }

    /// Only a spec that needs the cache makes its folder.
    fn cache(&self) -> Result<&Cache> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache);
        }
        let cache = Cache::open()?;
        Ok(self.cache.get_or_init(|| cache))
    }
}
