//! Fetching the small blobs of later steps while the earlier steps run.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use bootpack_bundle::{Blob, Content, Step};

use super::cache::{self, BLOB, Choice};
use super::verified::VerifiedSource;
use crate::net::{CONNECTIONS, Effort};

/// Starts on the blobs of `steps`, in order. Any trouble is left for the step that needs the blob.
pub fn prefetch<'a>(source: &Arc<VerifiedSource>, steps: impl Iterator<Item = &'a Step>) {
    let (mut all, mut to_write) = (Vec::new(), HashSet::new());
    let mut needed = 0;
    for step in steps {
        for (path, content) in step.action.contents() {
            let Content::Blob(blob) = content else { continue };
            all.push(blob);
            let seems_in_place = path.starts_with('/')
                && Path::new(&path).metadata().is_ok_and(|it| it.len() == blob.size);
            if !seems_in_place {
                needed += blob.size;
                to_write.insert(blob.sha256);
            }
        }
        if let Some(tree) = step.action.packed_tree() {
            all.extend(tree.blobs());
            to_write.insert(tree.index.sha256);
            // Where the folder is there, only the step can tell which packs it needs.
            if tree.destination.is_temporary() || !Path::new(tree.destination.as_str()).exists() {
                needed += tree.bytes;
                to_write.extend(tree.blobs().map(|blob| blob.sha256));
            }
        }
    }
    let Choice { lasting, mut passing } = cache::choose(&all, needed);
    // One that the cache has already may be another bundle's, and must stay.
    passing.retain(|blob| to_write.contains(&blob.sha256) && !has_cache_entry(blob));
    source.admit(&lasting, &passing);
    let wanted = lasting.into_iter().filter(|blob| to_write.contains(&blob.sha256));
    start(source, wanted.chain(passing));
}

/// The same for blobs that a step is about to ask for. `needed` is the room that its files take.
pub fn prefetch_blobs(source: &Arc<VerifiedSource>, blobs: &[&Blob], needed: u64) {
    let lasting = cache::choose(blobs, needed).lasting;
    source.admit(&lasting, &[]);
    start(source, lasting.into_iter());
}

fn has_cache_entry(blob: &Blob) -> bool {
    cache::entry(&blob.sha256, BLOB).exists()
}

fn start<'a>(source: &Arc<VerifiedSource>, blobs: impl Iterator<Item = &'a Blob>) {
    let wanted = blobs.filter(|blob| !has_cache_entry(blob));
    let (queue, next): (Arc<[Blob]>, _) =
        (wanted.cloned().collect(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..queue.len().min(CONNECTIONS) {
        let (source, queue, next) = (source.clone(), queue.clone(), next.clone());
        let _ = thread::Builder::new().spawn(move || {
            while let Some(blob) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
                let fetch = || source.fill_cache(blob, Effort::OneTry, || has_cache_entry(blob));
                // A step retries until the source is back, so waiting for its success adds no load.
                if fetch().is_err() {
                    source.await_next_download();
                    let _ = fetch();
                }
            }
        });
    }
}
