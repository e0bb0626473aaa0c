//! The environment variables that say where Google is, and how long to wait for it.

use std::env;
use std::time::Duration;

pub(super) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn seconds_setting(name: &str, default: u64) -> Duration {
    let seconds = setting(name).and_then(|text| text.parse().ok());
    seconds
        .and_then(|s| Duration::try_from_secs_f64(s).ok())
        .unwrap_or(Duration::from_secs(default))
}

/// How long a connection may be silent.
pub fn stall_limit() -> Duration {
    seconds_setting("BOOTPACK_STALL_SECONDS", 60)
}

/// The root URL of a service such as `storage` or `compute`.
pub(super) fn endpoint(service: &str) -> String {
    let variable =
        if service == "storage" { "STORAGE_EMULATOR_HOST" } else { "BOOTPACK_API_ENDPOINT" };
    match setting(variable) {
        Some(url) if url.contains("://") => url.trim_end_matches('/').to_owned(),
        Some(host) => format!("http://{}", host.trim_end_matches('/')),
        None => format!("https://{service}.googleapis.com"),
    }
}

/// How long a failing call is tried for.
pub(super) fn retry_limit() -> Duration {
    seconds_setting("BOOTPACK_RETRY_SECONDS", 120)
}

/// How long an unfinished Compute operation is waited for, after the first wait.
pub(super) fn operation_limit() -> Duration {
    seconds_setting("BOOTPACK_RETRY_SECONDS", 600)
}
