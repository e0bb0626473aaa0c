//! `bootpack unlock`

use std::process::ExitCode;

use anyhow::Result;

use crate::console::print_each;
use crate::deployment;
use crate::store::Store;
use crate::store::locks::{self, Unlocked};
use crate::store::target::{Target, TargetArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Print what was undone as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let unlocked =
        deployment::names(&args.target)?.iter().map(unlock).collect::<Result<Vec<_>>>()?;
    print_each(&unlocked, args.json, Unlocked::to_string)?;
    Ok(ExitCode::SUCCESS)
}

fn unlock(target: &Target) -> Result<Unlocked> {
    let unlocked = locks::unlock(&Store::open(&target.folder)?)?;
    if unlocked.lock.is_none() {
        // A wrong target must fail, and not be reported as "not locked".
        target.open_published()?;
    }
    Ok(unlocked)
}
