//! A Compute Engine VM: its metadata server, and calls to Google's APIs with the token from there.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::locked;
use bootpack_bundle::report::NAMESPACE;
use bootpack_runners::codes::METADATA_UNAVAILABLE;
use serde::Deserialize;

use super::google_error::{self, Cures};
use super::interface::{Call, Delivery, Placement, Platform};
use crate::deadline::Deadline;
use crate::identity::InstanceId;
use crate::net::{Effort, Endpoint, Fault, Kind, Reply, Retry, small_body};

const FLAVOR: (&str, &str) = ("Metadata-Flavor", "Google");
const ROOT: &str = "/computeMetadata/v1";
const ACCOUNT: &str = "instance/service-accounts/default";
const ATTRIBUTES_OFF: &str = "Guest attributes endpoint access is disabled";
/// The metadata value that keeps a VM from sending reports to Cloud Logging when it is `FALSE`.
const LOGGING_SWITCH: &str = "instance/attributes/bootpack-cloud-logging";
const REFRESH_EARLY: Duration = Duration::from_secs(225);

pub struct ComputeEngine {
    endpoint: Endpoint,
    token: Mutex<Option<Token>>,
}

struct Token {
    /// `None` on a VM without a service account, which can still read a public bucket.
    header: Option<String>,
    fetched: Instant,
    good_for: Duration,
}

impl ComputeEngine {
    /// `host` is that of the metadata server.
    pub fn at(host: &str) -> Self {
        Self { endpoint: Endpoint::direct(host), token: Mutex::new(None) }
    }

    pub fn answers_as_google(&self) -> bool {
        let reply = self.endpoint.get(&format!("{ROOT}/instance/id"), &[FLAVOR]);
        reply
            .is_ok_and(|reply| reply.headers().get(FLAVOR.0).is_some_and(|value| value == FLAVOR.1))
    }

    fn get(&self, path: &str, deadline: Deadline) -> Result<Option<String>> {
        let what = format!("the metadata value {path}");
        (Retry::new(&what, Effort::Until(deadline)).run(|| self.try_get(path)))
            .with_code(METADATA_UNAVAILABLE, || format!("cannot read {what}"))
    }

    fn try_get(&self, path: &str) -> Result<Option<String>, Fault> {
        let reply = self.endpoint.get(&format!("{ROOT}/{path}"), &[FLAVOR])?;
        match (reply.status().as_u16(), small_body(reply)?) {
            (200, body) => Ok(Some(String::from_utf8_lossy(&body).into_owned())),
            (404, _) => Ok(None),
            (status, _) => {
                // A 403 can be one of the server's own checks, which passes a moment later.
                let kind = if status == 403 { Kind::Outage } else { Kind::of_status(status) };
                Err(kind.because(format!("the metadata server answered HTTP {status}")))
            }
        }
    }

    fn held_token(&self) -> MutexGuard<'_, Option<Token>> {
        locked(&self.token)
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
            .map(|text| serde_json::from_slice(text.as_bytes()))
            .transpose()
            .map_err(|_| Kind::Outage.because("the metadata server's token cannot be read"))?;
        let lifetime = issued.as_ref().map_or(Duration::MAX, |i| Duration::from_secs(i.expires_in));
        let header = issued.map(|issued| format!("Bearer {}", issued.access_token));
        let good_for = lifetime.saturating_sub(REFRESH_EARLY);
        *held = Some(Token { header: header.clone(), fetched: Instant::now(), good_for });
        Ok(header)
    }
}

impl Platform for ComputeEngine {
    fn instance_id(&self) -> Result<InstanceId> {
        let id = self.get("instance/id", Deadline::NONE)?;
        Ok(InstanceId(
            id.with_code(METADATA_UNAVAILABLE, || "the metadata server has no instance/id")?
                .trim()
                .to_owned(),
        ))
    }

    fn attribute(&self, name: &str, deadline: Deadline) -> Result<Option<String>> {
        self.get(&format!("instance/attributes/{name}"), deadline)
    }

    fn project_attribute(&self, name: &str, deadline: Deadline) -> Result<Option<String>> {
        self.get(&format!("project/attributes/{name}"), deadline)
    }

    fn image(&self) -> Option<String> {
        let image = self.try_get("instance/image").ok()??;
        Some(image.trim().to_owned()).filter(|image| !image.is_empty())
    }

    fn call_api(
        &self,
        api: &Endpoint,
        path: &str,
        call: Call,
        cures: &Cures,
    ) -> Result<Reply, Fault> {
        let token = self.authorization()?;
        let mut headers = Vec::from_iter(token.as_deref().map(|token| ("Authorization", token)));
        let reply = match call {
            Call::Get(range) => {
                headers.extend(range.map(|range| ("Range", range)));
                api.get(path, &headers)
            }
            Call::Post(file) => api.post_file(path, &headers, file),
        };
        let reply = reply.map_err(|fault| {
            let cure = "a VM without an external address needs Private Google Access or Cloud NAT";
            fault.kind.because(format!("{fault}; {cure}"))
        })?;
        let status = reply.status().as_u16();
        if matches!(status, 200 | 206) {
            return Ok(reply);
        } else if status == 401 {
            *self.held_token() = None;
        }
        Err(google_error::explain(
            status,
            &small_body(reply).unwrap_or_default(),
            token.is_some(),
            cures,
        ))
    }

    fn account(&self) -> String {
        match self.try_get(&format!("{ACCOUNT}/email")) {
            Ok(Some(email)) => email.trim().to_owned(),
            Ok(None) => "a VM with no service account".to_owned(),
            Err(_) => "an unknown account".to_owned(),
        }
    }

    fn publish_report(&self, name: &str, json: &str) -> Delivery {
        let path = format!("{ROOT}/instance/guest-attributes/{NAMESPACE}/{name}");
        let Ok(reply) = self.endpoint.put(&path, FLAVOR, json) else { return Delivery::Unanswered };
        let (status, body) = (reply.status().as_u16(), small_body(reply).unwrap_or_default());
        match status {
            200..300 => Delivery::Stored,
            403 if !String::from_utf8_lossy(&body).contains(ATTRIBUTES_OFF) => Delivery::Refused,
            _ if Kind::of_status(status) == Kind::Outage => Delivery::Throttled,
            _ => Delivery::Off,
        }
    }

    fn log_placement(&self) -> Result<Placement, Delivery> {
        let get = |path| self.try_get(path).map_err(|_| Delivery::Unanswered);
        if get(LOGGING_SWITCH)?.is_some_and(|value| value.trim().eq_ignore_ascii_case("false")) {
            return Err(Delivery::Off);
        }
        let (zone, instance) =
            get("instance/zone")?.zip(get("instance/name")?).ok_or(Delivery::Off)?;
        let place = zone.trim().strip_prefix("projects/").and_then(|it| it.split_once("/zones/"));
        let (project, zone) = place.ok_or(Delivery::Off)?;
        Ok(Placement {
            project: project.into(),
            zone: zone.into(),
            instance: instance.trim().into(),
        })
    }

    fn write_log(&self, api: &Endpoint, request: &str) -> Delivery {
        let token = match self.authorization() {
            Ok(Some(token)) => token,
            Ok(None) => return Delivery::Off,
            Err(_) => return Delivery::Unanswered,
        };
        let reply = api.post_json("/v2/entries:write", ("Authorization", &token), request);
        let Ok(reply) = reply else { return Delivery::Unanswered };
        let status = reply.status().as_u16();
        // The connection is used again only if the body has been read.
        let _ = small_body(reply);
        match status {
            200..300 => Delivery::Stored,
            401 => {
                *self.held_token() = None;
                Delivery::Refused
            }
            _ if Kind::of_status(status) == Kind::Outage => Delivery::Throttled,
            _ => Delivery::Off,
        }
    }
}
