//! Keeping private keys out of public buckets.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::Result;
use bootpack_bundle::bail_with;
use flate2::write::GzDecoder;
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
        let packs = step.action.packed_tree().map_or(&[][..], |tree| &tree.packs);
        for blob in step.action.blobs().filter(|blob| seen.insert(blob.sha256)) {
            // What VMs read in place is not put in the bucket.
            if let Some(source) = sources.get(&blob.sha256) {
                found = found || holds_key(source, packs.contains(blob))?;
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

fn holds_key(source: &PackedBlob, is_compressed: bool) -> Result<bool> {
    let mut search = Search::default();
    if is_compressed {
        let mut decoder = GzDecoder::new(&mut search);
        source.read_checked(|piece| decoder.write_all(piece))?;
        decoder.finish()?;
    } else {
        source.read_checked(|piece| search.write_all(piece))?;
    }
    Ok(search.found)
}

#[derive(Default)]
struct Search {
    window: Vec<u8>,
    found: bool,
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
