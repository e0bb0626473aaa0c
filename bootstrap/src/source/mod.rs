//! Where a bundle's bytes come from: a bucket or a folder, behind a cache.

mod blobs;
mod bucket;
mod cache;
mod download;
mod folder;
mod in_place;
mod interface;
mod prefetch;
mod several;
mod verified;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
pub use blobs::Blobs;
use bootpack_bundle::{Location, Manifest, Proxy, layout};
pub use cache::{
    blob as cached_blob, cached_manifest, cached_manifests, is_cacheable, is_cached,
    remove_manifest,
};
pub use interface::Source;
pub use prefetch::{prefetch, prefetch_blobs};
pub use several::several_at_a_time;
pub use verified::VerifiedSource;

use crate::net::Effort;
use crate::platform::Platform;

pub fn open(
    store: &Location,
    platform: Arc<dyn Platform>,
    proxy: Option<&Proxy>,
) -> Arc<VerifiedSource> {
    Arc::new(VerifiedSource::new(open_store(store, platform, proxy)))
}

/// `None` where the source that the manifest came from, with `first_proxy`, serves all of it.
pub fn reopen_for(
    manifest: &Manifest,
    store: &Location,
    first_proxy: Option<&Proxy>,
    platform: &Arc<dyn Platform>,
) -> Option<Arc<VerifiedSource>> {
    let proxy = manifest.proxy.as_ref().or(first_proxy);
    let objects = manifest.blobs_in_place().into_iter().filter_map(|(sha256, location)| {
        let Location::Bucket { bucket, path } = location else { return None };
        let bucket = bucket::Bucket::new(bucket, String::new(), platform.clone(), proxy);
        Some((layout::blob(&sha256), (bucket, path)))
    });
    let objects: HashMap<_, _> = objects.collect();
    (proxy != first_proxy || !objects.is_empty()).then(|| {
        let store = open_store(store, platform.clone(), proxy);
        Arc::new(VerifiedSource::new(Box::new(in_place::WithObjectsInPlace { store, objects })))
    })
}

/// An object that is no part of a bundle, so that nothing verifies it.
pub fn read_unsigned(
    folder: &Location,
    platform: Arc<dyn Platform>,
    object: &str,
    limit: u64,
    effort: Effort,
) -> Result<Vec<u8>> {
    download::read(&*open_store(folder, platform, None), object, limit, effort)
}

fn open_store(
    store: &Location,
    platform: Arc<dyn Platform>,
    proxy: Option<&Proxy>,
) -> Box<dyn Source> {
    match store.clone() {
        Location::Bucket { bucket, path } => {
            Box::new(bucket::Bucket::new(bucket, path, platform, proxy))
        }
        Location::Folder(path) => Box::new(folder::Folder(path)),
    }
}
