//! Small files from outside the bundle, such as a repository's key.

use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_runners::codes::INSECURE_REDIRECT;
use bootpack_runners::process::backoff::stall_limit;
use bootpack_runners::{Program, Supervisor};

use super::retry::{Effort, Kind, Retry};
use crate::deadline::Deadline;
use crate::mask;

/// curl's codes for an unknown scheme, a bad URL, a missing file and one that is too large.
const FINAL_ERRORS: [i32; 4] = [1, 3, 37, 63];
/// How curl starts to say that `--proto-redir` stopped it. The rest varies between versions.
const REFUSED_SCHEME: &str = "(1) Protocol";

/// Uses curl, as the stub does, so that a mirror is reached the way the package manager will reach
/// it: plain requests to the proxy, the system's certificates, and `file:` URLs.
pub fn fetch_url(supervisor: &dyn Supervisor, url: &str, deadline: Deadline) -> Result<Vec<u8>> {
    mask::hide_password_in(url);
    let stall = stall_limit().max(Duration::from_secs(1)).as_secs().to_string();
    let is_secure = url.starts_with("https://");
    let curl = (Program::new("curl").captured())
        .args(["-q", "-fsSLg", "--max-filesize", "67108864", "--speed-limit", "4096"])
        .args(["--proto-redir", if is_secure { "=https" } else { "=http,https" }])
        .args(["--speed-time", &stall, "--connect-timeout", &stall, "--url", url]);
    let attempt = || {
        let done =
            supervisor.run(&curl).map_err(|error| Kind::Local.because(format!("{error:#}")))?;
        if done.succeeded() {
            return Ok(done.stdout);
        }
        let complaint = String::from_utf8_lossy(&done.stderr);
        let status =
            complaint.split_once("error: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        let kind = match done.status.code() {
            Some(code) if FINAL_ERRORS.contains(&code) => Kind::Final,
            _ => status.map_or(Kind::Outage, Kind::of_status),
        };
        Err(kind.because(complaint.trim()))
    };
    match Retry::new(url, Effort::Until(deadline)).run(attempt) {
        Err(fault) if is_secure && fault.to_string().contains(REFUSED_SCHEME) => {
            Err(INSECURE_REDIRECT.error(format!("{url} redirects to a URL that is not HTTPS")))
        }
        fetched => fetched.with_context(|| format!("cannot fetch {url}")),
    }
}
