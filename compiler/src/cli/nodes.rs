//! `bootpack nodes`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::report::bundle_label;

use super::fleet_args::{ProjectArg, parse_label};
use crate::audit::Bundle;
use crate::audit::history::history;
use crate::console::{print, print_json};
use crate::fleet::{Expected, Inventory, Published, Selection};
use crate::store::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// List these VMs, with or without the deployment's label; repeat it, or use commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    instance: Vec<String>,
    /// List only the VMs with this label (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    project: ProjectArg,
    /// Print the VMs as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, spec) = args.target.load()?;
    let store = target.open_published()?;
    let latest = history(&store)?.latest_for_each_role();
    // A folder's name is not the deployment's where that has unusual characters.
    let deployment = latest.keys().next().map_or(target.deployment(), |it| it.deployment.clone());
    let expected = match (spec, target.named_bundle(&store)?) {
        (Some(spec), _) => Some(Expected::spec(spec, store)),
        (None, Some(digest)) => {
            let key = Bundle::open(&store, digest, None)?.manifest().bundle.clone();
            Some(Expected::bundle(key, digest))
        }
        (None, None) => None,
    };
    let selection = Selection {
        project: args.project.or_that_of(&target)?,
        names: args.instance,
        labels: args.label,
        count: 0,
        since: None,
    };
    let published = Published { name: bundle_label(&target.folder), latest, target: expected };
    let inventory = Inventory::take(&selection, &deployment, &published)?;
    if args.json { print_json(&inventory) } else { print(inventory.to_string()) }?;
    Ok(ExitCode::SUCCESS)
}
