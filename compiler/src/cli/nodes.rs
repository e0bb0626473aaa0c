//! `bootpack nodes`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::report::bundle_label;

use super::fleet_args::{ProjectArg, parse_label};
use crate::audit::Bundle;
use crate::audit::history::history;
use crate::console::{print, print_json};
use crate::deployment::Deployment;
use crate::fleet::{Expected, Inventory, Published, Selection};
use crate::spec::SpecChoices;
use crate::store::target::{Target, TargetArgs};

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
    let deployed = Deployment::of_target(&args.target)?;
    let (target, deployment, published) = match &deployed {
        Some(deployed) => in_state(deployed, &args.target)?,
        None => in_store(&args.target)?,
    };
    let selection = Selection {
        project: args.project.or_that_of(&target)?,
        names: args.instance,
        labels: args.label,
        count: 0,
        since: None,
        slurm_groups: deployed.map(|deployed| deployed.slurm_groups).unwrap_or_default(),
    };
    let inventory = Inventory::take(&selection, &deployment, &published)?;
    if args.json { print_json(&inventory) } else { print(inventory.to_string()) }?;
    Ok(ExitCode::SUCCESS)
}

/// Also gives the deployment's name.
fn in_store(args: &TargetArgs) -> Result<(Target, String, Published)> {
    let (target, spec) = args.load()?;
    let store = target.open_published()?;
    let latest = history(&store)?.latest_for_each_role();
    // A folder's name is not the deployment's where that has unusual characters.
    let deployment = latest.keys().next().map_or(target.deployment(), |key| key.deployment.clone());
    let expected = match (spec, target.named_bundle(&store)?) {
        (Some(spec), _) => Some(Expected::spec(spec, store)),
        (None, Some(digest)) => {
            let key = Bundle::open(&store, digest, None)?.manifest().bundle.clone();
            Some(Expected::bundle(key, digest))
        }
        (None, None) => None,
    };
    let names = vec![bundle_label(&target.folder)];
    let published = Published { names, latest: latest.into_values().collect(), target: expected };
    Ok((target, deployment, published))
}

/// What Terraform deployed last is the latest, even if it was stored before another.
fn in_state(deployment: &Deployment, args: &TargetArgs) -> Result<(Target, String, Published)> {
    let modules = deployment.chosen(&args.choices)?;
    let of_every_role = deployment.digests(&SpecChoices::default())?;
    let published = Published {
        names: modules.iter().map(|module| bundle_label(&module.folder)).collect(),
        latest: of_every_role.into_iter().map(|(_, digest)| digest).collect(),
        target: Some(Expected::deployed(&deployment.digests(&args.choices)?)),
    };
    Ok((modules[0].name(), modules[0].key().deployment, published))
}
