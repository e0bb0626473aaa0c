//! The connections and the login that all calls share.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::errors::ErrorCode;
use tokio::runtime::{Builder, Runtime};

use super::credentials::Login;
use super::settings::stall_limit;
use crate::codes;

const USER_AGENT: &str = concat!("bootpack/", env!("CARGO_PKG_VERSION"));
/// How long Compute Engine's `operations/wait` may stay silent before it answers.
const LONGEST_BLOCK: Duration = Duration::from_secs(120);

pub(super) struct Client {
    pub runtime: Runtime,
    pub login: Login,
    http: reqwest::Client,
    http_for_blocking_calls: OnceLock<reqwest::Client>,
}

impl Client {
    pub fn get() -> Result<&'static Self> {
        static CLIENT: OnceLock<Result<Client>> = OnceLock::new();
        CLIENT.get_or_init(Self::connect).as_ref().map_err(|error| {
            ErrorCode::of(error).unwrap_or(codes::NO_CREDENTIALS).error(format_args!("{error:#}"))
        })
    }

    /// `blocks` is for a call that the server answers only when something has happened.
    pub fn http(&self, blocks: bool) -> Result<&reqwest::Client> {
        match self.http_for_blocking_calls.get() {
            _ if !blocks => Ok(&self.http),
            Some(http) => Ok(http),
            None => {
                let http = http_client(LONGEST_BLOCK.saturating_add(stall_limit()))?;
                Ok(self.http_for_blocking_calls.get_or_init(|| http))
            }
        }
    }

    fn connect() -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let (http, login) = (http_client(stall_limit())?, runtime.block_on(Login::find())?);
        Ok(Self { runtime, login, http, http_for_blocking_calls: OnceLock::new() })
    }
}

fn http_client(longest_silence: Duration) -> Result<reqwest::Client> {
    Ok(client_builder(longest_silence).build()?)
}

/// What every HTTP client of bootpack starts from. It sends no credential.
pub fn client_builder(longest_silence: Duration) -> reqwest::ClientBuilder {
    // This fails only when a provider is in place already.
    #[allow(
        deprecated,
        reason = "the provider that replaces ring would be a second crypto library to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().user_agent(USER_AGENT);
    builder.connect_timeout(stall_limit()).read_timeout(longest_silence)
}
