//! Stands in for the metadata server and Secret Manager, with the values that the author gave.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::{env, thread};

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response, Server};

use super::network::{self, METADATA_ADDRESS};
use crate::console::warning;
use crate::sandbox::Trial;

const ROOT: &str = "/computeMetadata/v1/";
const ATTRIBUTES: &str = "instance/attributes/";
const DEFAULTS: [(&str, &str); 10] = [
    ("instance/id", "1"),
    ("instance/name", "trial"),
    ("instance/hostname", "trial.c.trial.internal"),
    ("instance/zone", "projects/1/zones/us-central1-a"),
    ("instance/machine-type", "projects/1/machineTypes/n2-standard-2"),
    ("instance/attributes/bootpack-cloud-logging", "FALSE"),
    ("instance/service-accounts/default/email", "trial@trial.iam.gserviceaccount.com"),
    (
        "instance/service-accounts/default/token",
        r#"{"access_token":"not-a-real-token","expires_in":3599,"token_type":"Bearer"}"#,
    ),
    ("project/project-id", "trial"),
    ("project/numeric-project-id", "1"),
];

const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
const ENDPOINT_VARIABLES: [&str; 3] =
    ["STORAGE_EMULATOR_HOST", "GCE_METADATA_HOST", "BOOTPACK_API_ENDPOINT"];

struct Services {
    /// By path below [`ROOT`].
    metadata: BTreeMap<String, String>,
    secrets: BTreeMap<String, String>,
}

/// Serves until this process ends. Returns the environment of the sandbox's commands.
pub fn start(trial: &Trial) -> Result<Vec<(String, String)>> {
    let mut variables = BTreeMap::new();
    let has_values = !trial.metadata.is_empty() || !trial.secrets.is_empty();
    // With the last two, bootpack-vm would otherwise look for the metadata server of the author's VM.
    let mut serves = !trial.network || has_values || trial.systemd || trial.has_earlier;
    if trial.network {
        let names = PROXY_VARIABLES.into_iter().chain(ENDPOINT_VARIABLES);
        variables.extend(names.filter_map(|name| Some((name, env::var(name).ok()?))));
    } else {
        // A container may be allowed to make a network and not to configure it.
        if let Err(error) = network::raise() {
            ensure!(!has_values, "cannot set up the sandbox's network: {error}");
            warning!("the sandbox cannot reach even localhost: {error}");
            serves = false;
        }
        // With no network, retries would only delay the failure.
        variables.insert("BOOTPACK_RETRY_SECONDS", "0".to_owned());
    }
    variables.extend((!trial.systemd).then(|| ("BOOTPACK_TRY", "1".to_owned())));
    if serves {
        let address = if trial.network { (Ipv4Addr::LOCALHOST, 0) } else { (METADATA_ADDRESS, 80) };
        let server =
            Server::http(address).map_err(|error| anyhow!("cannot serve metadata: {error}"))?;
        variables.insert("GCE_METADATA_HOST", server.server_addr().to_string());
        variables.insert("BOOTPACK_API_ENDPOINT", format!("http://{}", server.server_addr()));
        let services = Services::new(trial);
        thread::spawn(move || server.incoming_requests().for_each(|it| services.answer(it)));
    }
    Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

impl Services {
    fn new(trial: &Trial) -> Self {
        let path = |key: &String| {
            if key.contains('/') { key.clone() } else { format!("{ATTRIBUTES}{key}") }
        };
        let given = trial.metadata.iter().map(|(key, value)| (path(key), value.clone()));
        let defaults = DEFAULTS.map(|(path, value)| (path.to_owned(), value.to_owned()));
        Self {
            metadata: defaults.into_iter().chain(given).collect(),
            secrets: trial.secrets.clone(),
        }
    }

    fn answer(&self, request: Request) {
        let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let has_flavor = request.headers().iter().any(|it| it.field.equiv("Metadata-Flavor"));
        let (status, body) = match (path.strip_prefix(ROOT), path.strip_suffix(":access")) {
            (Some(path), _) if path.starts_with("instance/guest-attributes") => {
                (403, "Guest attributes endpoint access is disabled.".to_owned())
            }
            (Some(_), _) if !has_flavor => {
                (403, "Missing Metadata-Flavor:Google header.".to_owned())
            }
            _ if *request.method() != Method::Get => (403, String::new()),
            (Some(path), _) => self.value(path, query).map_or((404, String::new()), |it| (200, it)),
            (None, Some(version)) => self.secret(version.trim_start_matches("/v1/")),
            (None, None) => (404, String::new()),
        };
        let flavor = Header::from_bytes("Metadata-Flavor", "Google").expect("a fixed header");
        let _ = request
            .respond(Response::from_string(body).with_status_code(status).with_header(flavor));
    }

    /// A path that ends with a slash lists what is below it.
    fn value(&self, path: &str, query: &str) -> Option<String> {
        if !path.ends_with('/') {
            return self.metadata.get(path).cloned();
        }
        let below =
            self.metadata.iter().filter_map(|(key, value)| Some((key.strip_prefix(path)?, value)));
        if query.contains("recursive=true") && path.ends_with("attributes/") {
            return Some(json!(BTreeMap::from_iter(below)).to_string());
        }
        let mut names: Vec<_> =
            below.filter_map(|(key, _)| key.split_inclusive('/').next()).collect();
        names.dedup();
        Some(names.iter().map(|name| format!("{name}\n")).collect())
    }

    /// A value is found by the version's whole name, by its secret's whole name, or by the last part of that.
    fn secret(&self, version: &str) -> (u16, String) {
        let secret = version.rsplit_once("/versions/").map_or(version, |(secret, _)| secret);
        let name = secret.rsplit('/').next().unwrap_or(secret);
        match [version, secret, name].iter().find_map(|it| self.secrets.get(*it)) {
            Some(value) => {
                (200, json!({"payload": {"data": BASE64_STANDARD.encode(value)}}).to_string())
            }
            None => {
                let message = format!("the trial has no such secret: pass --secret {name}=VALUE");
                (
                    404,
                    json!({"error": {"code": 404, "status": "NOT_FOUND", "message": message}})
                        .to_string(),
                )
            }
        }
    }
}
