//! Remote files, archives and large folders, on their way to becoming blobs.

pub mod archive;
mod cache;
mod content;
mod credentials;
mod download;
mod fetch;
mod listing;
mod local_blob;
pub mod packs;
mod recorded;
mod reply;
mod stored;
mod web;

pub use cache::Cache;
pub use credentials::playbook_without_credentials;
pub use fetch::{Fetcher, download_unpinned};
pub use listing::Listing;
pub(super) use listing::utf8;
pub use local_blob::{BlobSource, PackedBlob};
pub use recorded::RecordedBodies;
pub use reply::LARGEST_DOWNLOAD;

pub use crate::spec::is_url;
