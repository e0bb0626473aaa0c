//! How long to pause between tries, and how long to keep trying.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

pub type Pauses = backon::ExponentialBackoff;

/// Endless pauses that double from about `first` to about `longest`. Each is moved at random, so
/// that a cluster's nodes do not all return to a server at the same moment.
pub fn pauses(first: Duration, longest: Duration) -> Pauses {
    // The jitter adds a half on average.
    let before_jitter = |pause: Duration| pause * 2 / 3;
    (ExponentialBuilder::new().with_jitter().without_max_times())
        .with_min_delay(before_jitter(first))
        .with_max_delay(before_jitter(longest))
        .build()
}

/// How long to keep trying what is usually worth `usual`. `BOOTPACK_RETRY_SECONDS` replaces it.
pub fn patience(usual: Duration) -> Duration {
    seconds_in_variable("BOOTPACK_RETRY_SECONDS").unwrap_or(usual)
}

/// How long a reply may be silent or nearly so, and how long the console may go unread.
pub fn stall_limit() -> Duration {
    let chosen = seconds_in_variable("BOOTPACK_STALL_SECONDS").filter(|limit| !limit.is_zero());
    chosen.unwrap_or(Duration::from_secs(30))
}

fn seconds_in_variable(name: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(std::env::var(name).ok()?.parse().ok()?).ok()
}
