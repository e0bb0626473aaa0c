//! `bootpack destroy`

use std::io;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{print, print_json};
use crate::lifecycle::Demolition;
use crate::store::Store;
use crate::target::{TargetArgs, no_bundles};
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print what was removed as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let store = Store::open(&args.target.resolve()?.folder)?;
    let plan = Demolition::plan(&store)?;
    ensure!(!plan.objects.is_empty() || plan.foreign.is_empty(), no_bundles(&store));
    let mut bucket_removed = false;
    if !plan.objects.is_empty() || plan.bucket.is_some() {
        eprint!("{plan}");
        ensure!(args.yes || is_confirmed()?, "nothing was removed: answer yes, or pass --yes");
        bucket_removed = plan.carry_out()?;
    }
    if args.json {
        print_json(&json!({
            "folder": store.location().to_string(),
            "removed": plan.objects.iter().map(|object| &object.name).collect::<Vec<_>>(),
            "kept": plan.foreign,
            "bucket_removed": bucket_removed,
        }))?;
    } else {
        let bucket = match &plan.bucket {
            Some(bucket) if bucket_removed => format!(", and the bucket gs://{bucket}"),
            Some(bucket) => format!("; the bucket gs://{bucket} is not empty, and stays"),
            None => String::new(),
        };
        let objects = count(plan.objects.len(), "object");
        print(format!("Removed {objects} from {}{bucket}\n", store.show("")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn is_confirmed() -> Result<bool> {
    eprint!("Remove them? Type yes: ");
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        eprintln!();
    }
    Ok(["yes", "y"].contains(&answer.trim().to_lowercase().as_str()))
}
