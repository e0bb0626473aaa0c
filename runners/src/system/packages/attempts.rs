//! Trying an installation again, and reading why it failed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::process::backoff::{self, patience};
use crate::{Finished, StepContext};

/// How long a mirror that is down, or a lost race for a lock, is retried.
const RETRY_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct FailedAttempt {
    pub reason: String,
    /// Whether another attempt may succeed.
    pub is_temporary: bool,
}

/// Repeats `attempt`, which is told whether it is a retry, for as long as it fails temporarily.
pub fn retry(
    step: &StepContext,
    mut attempt: impl FnMut(bool) -> Result<Option<FailedAttempt>>,
) -> Result<()> {
    let patience = patience(RETRY_PATIENCE);
    let mut pauses = backoff::pauses(Duration::from_secs(1), LONGEST_PAUSE);
    let mut first_failure = None;
    while let Some(FailedAttempt { reason, is_temporary }) = attempt(first_failure.is_some())? {
        ensure!(is_temporary, "{reason}");
        let left =
            patience.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
        ensure!(!left.is_zero(), "{reason} (retried for {} s)", patience.as_secs());
        step.supervisor.log(&format!("will try again: {reason}"));
        step.supervisor.sleep(pauses.next().unwrap_or(LONGEST_PAUSE).min(left))?;
    }
    Ok(())
}

/// The last few lines of output that start with one of `prefixes`, or else the very last line.
pub fn error_lines(finished: &Finished, prefixes: &[&str]) -> String {
    let output = finished.stdout_text();
    let lines = output.lines().map(str::trim);
    let is_error = |line: &&str| prefixes.iter().any(|prefix| line.starts_with(prefix));
    let mut errors: Vec<_> = lines.clone().filter(is_error).collect();
    errors.dedup();
    match errors.len() {
        0 => lines.rev().find(|line| !line.is_empty()).unwrap_or("no output").to_owned(),
        count => errors[count.saturating_sub(4)..].join("; "),
    }
}

pub fn mentions(output: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| output.contains(phrase))
}
