//! Secret Manager.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use bootpack_bundle::{Proxy, layout};
use bootpack_runners::codes::SECRET_UNAVAILABLE;
use serde::Deserialize;

use super::google_error::Cures;
use super::interface::{Call, Platform};
use crate::mask;
use crate::net::{Effort, Endpoint, Fault, Kind, Retry, small_body};

const CURES: Cures = Cures {
    role: "the account needs roles/secretmanager.secretAccessor on the secret (a new grant can \
           take minutes), and the VM the cloud-platform scope",
    scope: "the VM needs the cloud-platform scope, which it does not have by default",
    missing: "there is no such secret or version",
};

pub struct Accessed {
    /// That of the very version, also where an alias was asked for.
    pub name: String,
    pub value: Vec<u8>,
}

#[derive(Deserialize)]
struct Reply {
    name: Option<String>,
    payload: Payload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    #[serde(default)]
    data: String,
    data_crc32c: Option<String>,
}

/// The value of a version, which is masked from then on.
pub fn access_secret(
    platform: &dyn Platform,
    version: &str,
    proxy: Option<&Proxy>,
    effort: Effort,
) -> Result<Accessed> {
    let parts: Vec<_> = version.split('/').map(layout::url_segment).collect();
    let host = match &parts[..] {
        [_, _, kind, region, ..] if kind == "locations" => {
            format!("https://secretmanager.{region}.rep.googleapis.com")
        }
        _ => "https://secretmanager.googleapis.com".to_owned(),
    };
    let api = Endpoint::google("BOOTPACK_API_ENDPOINT", &host, proxy);
    let path = format!("/v1/{}:access", parts.join("/"));
    let attempt =
        || decode(version, &small_body(platform.call_api(&api, &path, Call::Get(None), &CURES)?)?);
    let what = format!("the secret {version}");
    (Retry::new(&what, effort).run(attempt))
        .inspect(|accessed| mask::hide(&accessed.value))
        .map_err(|fault| {
            SECRET_UNAVAILABLE
                .error(format!("cannot fetch {what} as {}: {fault}", platform.account()))
        })
}

/// A parser's own message could quote the value, so none is passed on.
fn decode(version: &str, reply: &[u8]) -> Result<Accessed, Fault> {
    let unreadable = || Kind::Damaged.because("the reply cannot be read");
    let Reply { name, payload } = serde_json::from_slice(reply).map_err(|_| unreadable())?;
    let value = BASE64_STANDARD.decode(payload.data).map_err(|_| unreadable())?;
    match payload.data_crc32c.is_none_or(|crc| crc.parse() == Ok(crc32c::crc32c(&value))) {
        true => Ok(Accessed { name: name.unwrap_or(version.to_owned()), value }),
        false => Err(Kind::Damaged.because("the value does not match its CRC32C")),
    }
}
