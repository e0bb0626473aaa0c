//! `bootpack history`

use std::process::ExitCode;

use anyhow::Result;

use crate::audit::history::{History, history};
use crate::console::print_each;
use crate::deployment;
use crate::store::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Print the bundles as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let names = deployment::names(&args.target)?;
    let histories = names.iter().map(|name| history(&name.open_published()?));
    print_each(&histories.collect::<Result<Vec<_>>>()?, args.json, History::text)?;
    Ok(ExitCode::SUCCESS)
}
