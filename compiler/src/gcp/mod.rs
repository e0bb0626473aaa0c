//! Google's APIs behind blocking calls. Tokio starts with the first of them and stays in here.

pub mod buckets;
mod call;
pub mod checksums;
mod client;
pub mod compute;
mod credentials;
mod download;
mod error;
pub mod kms;
pub mod logging;
pub mod objects;
pub mod parts;
mod retry;
mod settings;
pub mod upload;

pub use client::client_builder;
pub use credentials::use_provider_token;
pub use download::is_gzipped;
pub use error::{ApiError, code_of, none_on, status_of};
pub use retry::until_some;
pub use settings::stall_limit;
