//! Secret Manager.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::http::Request;
use super::reply::{Outcome, Reply};
use super::{PROJECT, PROJECT_NUMBER, World};

pub(super) fn serve(world: &World, request: &Request, path: &[&str]) -> Outcome {
    let missing = || Reply::not_found(path.join("/").trim_end_matches(":access"));
    let (["projects", project, "secrets", secret, "versions", call]
    | ["projects", project, "locations", _, "secrets", secret, "versions", call]) = path
    else {
        return Err(missing());
    };
    let version = call.strip_suffix(":access").filter(|_| request.method == "GET");
    let version = version.ok_or_else(missing)?;
    world.allow(request, "secretmanager.versions.access")?;
    let is_ours = *project == PROJECT || project.parse() == Ok(PROJECT_NUMBER);
    let versions = world.secrets.get(*secret).filter(|_| is_ours).ok_or_else(missing)?;
    let number = if version == "latest" { versions.len() } else { version.parse().unwrap_or(0) };
    let value = versions.get(number.wrapping_sub(1)).ok_or_else(missing)?;
    Ok(Reply::json(&json!({
        "name": format!("projects/{PROJECT_NUMBER}/secrets/{secret}/versions/{number}"),
        "payload": {
            "data": BASE64_STANDARD.encode(value),
            "dataCrc32c": crc32c::crc32c(value).to_string(),
        },
    })))
}
