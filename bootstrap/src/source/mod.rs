//! Where a bundle's bytes come from: a bucket or a folder, behind a cache.

mod bucket;
mod cache;
mod download;
mod folder;
mod interface;
mod prefetch;
mod verified;

use std::sync::Arc;

use bootpack_bundle::{Location, Proxy};
pub use cache::{cached_manifest, cached_manifests, is_cacheable, is_cached, remove_manifest};
pub use interface::Source;
pub use prefetch::prefetch;
pub use verified::VerifiedSource;

use crate::platform::Platform;

pub fn open(
    store: &Location,
    platform: Arc<dyn Platform>,
    proxy: Option<&Proxy>,
) -> Arc<VerifiedSource> {
    let source: Box<dyn Source> = match store.clone() {
        Location::Bucket { bucket, path } => {
            Box::new(bucket::Bucket::new(bucket, path, platform, proxy))
        }
        Location::Folder(path) => Box::new(folder::Folder(path)),
    };
    Arc::new(VerifiedSource::new(source))
}
