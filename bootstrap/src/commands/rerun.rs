//! `bootpack-vm rerun`.

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::Pins;
use bootpack_bundle::report::attribute_name;

use super::{WhichBundle, require_root};
use crate::engine::{self, Lineage, RunRequest};
use crate::planner::Selection;
use crate::purpose::Purpose;
use crate::source::cached_manifest;

#[derive(clap::Args)]
pub struct Args {
    /// Run this step alone, even if it is a finished `once` step
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    step: Option<String>,
    /// Run this step, then the later ones as a boot would
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    #[command(flatten)]
    which: WhichBundle,
}

/// Goes by the pins that the last stub gave, and verifies the bundle against them again.
pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("rerun")?;
    let wanted = args.step.as_ref().or(args.from.as_ref()).map_or("", String::as_str);
    let (run, id) = args.which.find_step(wanted)?;
    let digest = run.report().digest;
    engine::run(RunRequest {
        store: run.began.store,
        pins: Pins { manifest: digest, key: run.began.signer },
        proxy: cached_manifest(&digest).and_then(|manifest| manifest.proxy),
        attribute: Some(attribute_name(&run.began.report.bundle)),
        lineage: Lineage { parent: run.began.parent, ..Lineage::from_environment() },
        purpose: Purpose::Boot,
        runs_all: false,
        may_reboot: true,
        selection: if args.from.is_some() { Selection::From(id) } else { Selection::Only(id) },
    })
}
