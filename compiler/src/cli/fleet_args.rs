//! The arguments that `wait`, `nodes` and `logs` share.

use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use jiff::Timestamp;

use crate::codes;
use crate::store::target::Target;

#[derive(clap::Args)]
pub struct ProjectArg {
    /// Where the VMs are [default: the spec's project_id, or else the bucket's project]
    #[arg(long, value_name = "ID")]
    project: Option<String>,
}

impl ProjectArg {
    pub fn or_that_of(&self, target: &Target) -> Result<String> {
        let of_target = || target.project().with_code(codes::PROJECT_UNKNOWN, || "pass --project");
        self.project.clone().map_or_else(of_target, Ok)
    }
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let century = Duration::from_secs(100 * 365 * 86_400);
    let seconds = text.parse().map(Duration::from_secs);
    Ok(seconds.or_else(|_| humantime::parse_duration(text))?.min(century))
}

pub fn parse_since(text: &str) -> Result<Timestamp> {
    let ago = || Some(Timestamp::now() - parse_duration(text).ok()?);
    text.parse().ok().or_else(ago).context("expected a time like 2027-01-31T09:00:00Z, or 5m")
}

pub fn parse_label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
