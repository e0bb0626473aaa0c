//! `bootpack expand`: the evaluated settings, as a JSON spec.

use std::process::ExitCode;

use anyhow::Result;

use crate::spec::SpecArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Accepted for symmetry: the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    spec: SpecArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    super::print(args.spec.expand()?)?;
    Ok(ExitCode::SUCCESS)
}
