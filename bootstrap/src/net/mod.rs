//! HTTP, TLS and retries.

mod endpoint;
mod retry;
mod tls;
mod url;

pub use endpoint::{
    CONNECTIONS, Endpoint, Paced, Reply, ambient_proxy, broken_off, first_set, small_body,
};
pub use retry::{Effort, Fault, Kind, Retry};
pub use url::fetch_url;
