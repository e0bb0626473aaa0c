//! The metadata server, and calls to Google's APIs with the token that it gives.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bootpack_bundle::Location;
use serde::Deserialize;

use super::endpoint::{Endpoint, Reply, first_set, small_body};
use super::retry::{Effort, Fault, Kind, Retry};
use crate::halt::Deadline;

const FLAVOR: (&str, &str) = ("Metadata-Flavor", "Google");
const ROOT: &str = "/computeMetadata/v1";
const ACCOUNT: &str = "instance/service-accounts/default";
const REFRESH_EARLY: Duration = Duration::from_secs(225);

pub struct Metadata {
    endpoint: Endpoint,
    token: Mutex<Option<Token>>,
}

struct Token {
    /// `None` on a VM without a service account, which can still read a public bucket.
    header: Option<String>,
    fetched: Instant,
    good_for: Duration,
}

/// What cures an API's refusals.
pub struct Cures {
    pub role: &'static str,
    pub scope: &'static str,
    pub missing: &'static str,
}

impl Metadata {
    /// A folder store may be on any machine, so no server is assumed there.
    pub fn for_store(store: &Location) -> Option<Arc<Self>> {
        let usual = matches!(store, Location::Bucket { .. }).then(|| "169.254.169.254".to_owned());
        let host = first_set(&["GCE_METADATA_HOST"]).or(usual)?;
        Some(Arc::new(Self { endpoint: Endpoint::direct(&host), token: Mutex::new(None) }))
    }

    pub fn get(&self, path: &str, deadline: Deadline) -> Result<Option<String>> {
        let what = format!("the metadata value {path}");
        (Retry::new(&what, Effort::Until(deadline)).run(|| self.try_get(path)))
            .with_context(|| format!("cannot read {what}"))
    }

    fn try_get(&self, path: &str) -> Result<Option<String>, Fault> {
        let reply = self.endpoint.get(&format!("{ROOT}/{path}"), &[FLAVOR])?;
        match (reply.status().as_u16(), small_body(reply)?) {
            (200, body) => Ok(Some(String::from_utf8_lossy(&body).into_owned())),
            (404, _) => Ok(None),
            (status, _) => Err(refusal(status)),
        }
    }

    /// One try, which gives the reply's status.
    pub(super) fn put(&self, path: &str, value: &str) -> Result<u16, Fault> {
        let reply = self.endpoint.put(&format!("{ROOT}/{path}"), FLAVOR, value)?;
        let status = reply.status().as_u16();
        // Reading to the end lets the connection be used again.
        let _ = small_body(reply);
        Ok(status)
    }

    /// Whom Google's APIs take this VM for.
    pub(super) fn account(&self) -> String {
        match self.try_get(&format!("{ACCOUNT}/email")) {
            Ok(Some(email)) => email.trim().to_owned(),
            Ok(None) => "a VM with no service account".to_owned(),
            Err(_) => "an unknown account".to_owned(),
        }
    }

    fn held_token(&self) -> MutexGuard<'_, Option<Token>> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn authorization(&self) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            expires_in: u64,
        }

        let mut held = self.held_token();
        if let Some(token) = held.as_ref().filter(|token| token.fetched.elapsed() < token.good_for)
        {
            return Ok(token.header.clone());
        }
        let issued: Option<Issued> = (self.try_get(&format!("{ACCOUNT}/token"))?)
            .map(|text| serde_json::from_str(&text))
            .transpose()
            .map_err(|_| Kind::Outage.because("the metadata server's token cannot be read"))?;
        let lifetime = issued.as_ref().map_or(Duration::MAX, |i| Duration::from_secs(i.expires_in));
        let header = issued.map(|issued| format!("Bearer {}", issued.access_token));
        let good_for = lifetime.saturating_sub(REFRESH_EARLY);
        *held = Some(Token { header: header.clone(), fetched: Instant::now(), good_for });
        Ok(header)
    }

    /// One try. A reply that is not a success becomes a fault that names its cure.
    pub(super) fn call_api(
        &self,
        api: &Endpoint,
        path: &str,
        range: Option<&str>,
        cures: &Cures,
    ) -> Result<Reply, Fault> {
        let token = self.authorization()?;
        let headers = [("Authorization", token.as_deref()), ("Range", range)];
        let headers: Vec<_> = headers.into_iter().filter_map(|(k, v)| Some((k, v?))).collect();
        let reply = api.get(path, &headers).map_err(|fault| {
            let cure = "a VM without an external address needs Private Google Access or Cloud NAT";
            fault.kind.because(format!("{fault}; {cure}"))
        })?;
        let status = reply.status().as_u16();
        if matches!(status, 200 | 206) {
            return Ok(reply);
        }
        let said = error_message(&small_body(reply).unwrap_or_default());
        let (kind, cure) = match status {
            401 | 403 if token.is_none() => (Kind::Final, "give the VM a service account"),
            401 => {
                *self.held_token() = None;
                (Kind::Outage, "the token was refused; check that the service account is enabled")
            }
            403 if said.contains(" scope") => (Kind::Final, cures.scope),
            403 => (Kind::Denied, cures.role),
            404 => (Kind::Final, cures.missing),
            416 => (Kind::Damaged, "it is shorter than its signed size"),
            408 | 429 | 500.. => (Kind::Outage, "the service is busy or failing"),
            _ => (Kind::Final, "the request was refused"),
        };
        Err(kind.because(format!("HTTP {status}{said}: {cure}")))
    }
}

fn refusal(status: u16) -> Fault {
    Kind::of_status(status).because(format!("the metadata server answered HTTP {status}"))
}

/// What a Google API says of an error, in brackets; or nothing.
fn error_message(body: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Failure {
        error: Detail,
    }
    #[derive(Deserialize)]
    struct Detail {
        message: String,
    }

    let message = serde_json::from_slice::<Failure>(body).map(|failure| failure.error.message);
    message.map_or_else(
        |_| String::new(),
        |text| format!(" ({:.300})", text.replace(char::is_control, " ")),
    )
}
