//! Everything that is fetched from, or sent to, another machine.

mod cache;
mod endpoint;
mod guest_attributes;
mod metadata;
mod retry;
mod secrets;
mod store;
mod tls;
mod url;

pub use cache::{Library, cached_manifest, is_cacheable};
pub use guest_attributes::Reporter;
pub use metadata::Metadata;
pub use retry::{Backoff, patience, stall_limit};
pub use secrets::access_secret;
pub use url::fetch_url;
