//! Finding the user's credentials.

use std::env;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bootpack_bundle::{bail_with, ensure_with};
use gcp_auth::{GCloudAuthorizedUser, TokenProvider};
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider, EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue};
use tokio::sync::{Mutex, OnceCell};

use super::settings::setting;
use crate::codes;
use crate::console::note;
use crate::files::KEY_FILE_BYTES;

pub(super) const TOKEN_VARIABLE: &str = "GOOGLE_OAUTH_ACCESS_TOKEN";
pub(super) const SIGN_IN: &str = "sign in with `gcloud auth application-default login`";

const UNIVERSE: &str = "googleapis.com";
const UNIVERSE_VARIABLES: [&str; 2] =
    ["GOOGLE_CLOUD_UNIVERSE_DOMAIN", "CLOUDSDK_CORE_UNIVERSE_DOMAIN"];

static PROVIDER_TOKEN: OnceLock<String> = OnceLock::new();

/// Puts a token of Terraform's Google provider ahead of the user's own credentials, which take over
/// when it expires. Even a new one may have only minutes left. Call this before any request.
pub fn use_provider_token(token: String) {
    PROVIDER_TOKEN.get_or_init(|| token);
}

#[derive(Debug, Clone)]
pub(super) enum Login {
    Token(HeaderMap),
    /// With the user's own login, once the token has been refused.
    ProviderToken(HeaderMap, Arc<OnceCell<Login>>),
    ApplicationDefault(Credentials),
    /// With the time when gcloud was last asked.
    Gcloud(Arc<Mutex<(GCloudAuthorizedUser, Instant)>>),
}

impl Login {
    pub async fn find() -> Result<Self> {
        for variable in UNIVERSE_VARIABLES {
            refuse_other_universe(setting(variable), variable)?;
        }
        match PROVIDER_TOKEN.get() {
            Some(token) => Ok(Self::ProviderToken(bearer(token)?, Arc::default())),
            None => Self::find_own().await,
        }
    }

    async fn find_own() -> Result<Self> {
        if let Some(token) = setting(TOKEN_VARIABLE) {
            let unusable = || format!("{TOKEN_VARIABLE} does not hold a token");
            return Ok(Self::Token(bearer(&token).with_context(unusable)?));
        }
        // Without a file, application default credentials would take any machine for a VM.
        let file = credentials_file();
        if file.is_some() || has_metadata_server().await {
            let checked = file.as_deref().map_or(Ok(()), check_size);
            let credentials = checked.and_then(|()| Ok(Builder::default().build()?));
            let credentials =
                credentials.context("cannot use the application default credentials")?;
            refuse_other_universe(credentials.universe_domain().await, "your credentials")?;
            return Ok(Self::ApplicationDefault(credentials));
        }
        match GCloudAuthorizedUser::new().await {
            Ok(user) => Ok(Self::Gcloud(Arc::new(Mutex::new((user, Instant::now()))))),
            Err(_) => bail!(
                "found no Google credentials: {SIGN_IN}, or set GOOGLE_APPLICATION_CREDENTIALS or \
                 {TOKEN_VARIABLE}"
            ),
        }
    }

    /// Gets a new token after a call that started at `began` was refused, and says whether there
    /// is one. gcloud prints tokens with as little as five minutes left, and `gcp_auth` keeps them
    /// for an hour.
    pub async fn renew(&self, began: Instant) -> bool {
        if let Self::ProviderToken(_, own) = self {
            let switch = async || {
                note!("The Google provider's token has expired, so your own credentials are tried");
                Self::find_own().await
            };
            return match own.get() {
                Some(own) => {
                    Box::pin(own.renew(began)).await;
                    // The call may have been made with the provider's token.
                    true
                }
                None => own.get_or_try_init(switch).await.is_ok(),
            };
        }
        let Self::Gcloud(login) = self else { return false };
        let (user, asked_at) = &mut *login.lock().await;
        if *asked_at < began {
            let Ok(renewed) = GCloudAuthorizedUser::new().await else { return false };
            (*user, *asked_at) = (renewed, Instant::now());
        }
        true
    }

    /// The headers that authorize a request.
    pub async fn authorization(&self) -> Result<HeaderMap, CredentialsError> {
        match self {
            Self::Token(headers) => Ok(headers.clone()),
            Self::ProviderToken(headers, own) => match own.get() {
                Some(own) => Box::pin(own.authorization()).await,
                None => Ok(headers.clone()),
            },
            Self::ApplicationDefault(credentials) => {
                match credentials.headers(Extensions::new()).await? {
                    CacheableResource::New { data, .. } => Ok(data),
                    CacheableResource::NotModified => unreachable!("no entity tag was given"),
                }
            }
            Self::Gcloud(login) => {
                let token = login.lock().await.0.token(&[]).await;
                let token = token.map_err(|error| CredentialsError::from_source(false, error))?;
                bearer(token.as_str()).map_err(|error| CredentialsError::from_source(false, error))
            }
        }
    }
}

impl CredentialsProvider for Login {
    async fn headers(
        &self,
        _: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = self.authorization().await?;
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

fn bearer(token: &str) -> Result<HeaderMap, http::header::InvalidHeaderValue> {
    let mut value = HeaderValue::from_str(&format!("Bearer {}", token.trim()))?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

fn credentials_file() -> Option<PathBuf> {
    let well_known = ".config/gcloud/application_default_credentials.json";
    let named = setting("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    named.or_else(|| Some(env::home_dir()?.join(well_known)).filter(|path| path.exists()))
}

/// Google's library reads the file whole, however long it is. It also reports a missing one.
fn check_size(path: &Path) -> Result<()> {
    let is_endless = |it: std::fs::Metadata| {
        it.len() > KEY_FILE_BYTES
            || it.file_type().is_char_device()
            || it.file_type().is_block_device()
    };
    let (shown, fits) = (path.display(), !path.metadata().is_ok_and(is_endless));
    ensure_with!(fits, codes::INPUT_TOO_LARGE, "{shown} is a device, or over the limit of 1 MiB");
    Ok(())
}

/// The stub and `bootpack-vm` know only the hosts of Google's own cloud.
fn refuse_other_universe(domain: Option<String>, source: &str) -> Result<()> {
    let Some(domain) = domain.filter(|domain| domain != UNIVERSE) else { return Ok(()) };
    bail_with!(
        codes::OTHER_UNIVERSE,
        "the universe domain of {source} is {domain:?}, and bootpack supports only {UNIVERSE}"
    )
}

async fn has_metadata_server() -> bool {
    // A server that the user named deserves more time than one that may not exist.
    let (host, seconds) = match setting("GCE_METADATA_HOST") {
        Some(host) => (host, 30),
        None => ("metadata.google.internal".to_owned(), 2),
    };
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(seconds));
    let Ok(client) = client.build() else { return false };
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/email");
    let reply = client.get(url).header("Metadata-Flavor", "Google").send().await;
    reply
        .is_ok_and(|reply| reply.status() != 404 && reply.headers().contains_key("metadata-flavor"))
}
