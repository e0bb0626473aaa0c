//! `bootpack manual`, for packagers.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

#[derive(clap::Args)]
pub struct Args {
    /// An existing folder
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<ExitCode> {
    clap_mangen::generate_to(super::Cli::command(), &folder)
        .with_context(|| format!("cannot write the man pages to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
