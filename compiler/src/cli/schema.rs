//! `bootpack schema`: the JSON Schema of specs.

use std::process::ExitCode;

use anyhow::Result;

pub fn run() -> Result<ExitCode> {
    super::print_json(&crate::spec::schema())?;
    Ok(ExitCode::SUCCESS)
}
