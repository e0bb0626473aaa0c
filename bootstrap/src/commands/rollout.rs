//! `bootpack-vm rollout`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::stub::Stub;
use bootpack_runners::codes::UNUSABLE_STUB;

use super::status::parse_duration;
use super::update::read_stub;
use super::{emit, emit_json, require_root};
use crate::console;
use crate::rollout::{self, Settings, Side};

/// Keeps sums of times from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 86_400);

#[derive(clap::Args)]
pub struct Args {
    /// The new bundle's stub; repeat it for several bundles or roles [default: each node's own, from the last deploy]
    #[arg(long, value_name = "FILE")]
    stub: Vec<PathBuf>,
    /// Only the nodes of these partitions; repeat it, or use commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    partition: Vec<String>,
    /// Only these nodes, such as gpu-[1-8],gpu-12
    #[arg(long, value_name = "LIST", visible_alias = "nodelist")]
    nodes: Option<String>,
    /// Keep at most this many nodes from new jobs at a time [default: a tenth of those in service]
    #[arg(long, value_name = "N")]
    max_nodes: Option<NonZeroUsize>,
    /// Stop when more nodes than this have failed; a canary that fails always stops it
    #[arg(long, value_name = "N", default_value = "0")]
    max_failures: usize,
    /// How long one update or reboot of a node may take; waiting for its jobs has no limit
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_duration)]
    timeout: Duration,
    /// Reboot a node whose update needs that, and finish the update before it takes jobs
    #[arg(long)]
    reboot: bool,
    /// Also visit the nodes that an unfinished rollout of the same bundle has updated
    #[arg(long)]
    start_over: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("rollout")?;
    console::reserve_stdout();
    let settings = Settings {
        stubs: read_stubs(&args.stub)?,
        partitions: args.partition.clone(),
        nodes: args.nodes.clone(),
        max_nodes: args.max_nodes.map(NonZeroUsize::get),
        max_failures: args.max_failures,
        timeout: args.timeout.min(LONGEST_TIMEOUT),
        reboots: args.reboot,
        resumes: !args.start_over,
    };
    let interruption = match rollout::split_off_worker()? {
        Side::Command(code) => return Ok(code),
        Side::Worker(interruption) => interruption,
    };
    let summary = rollout::roll_out(&settings, &interruption)?;
    if args.json { emit_json(&summary) } else { emit(summary.to_string()) }?;
    let Some(error) = summary.error else { return Ok(ExitCode::SUCCESS) };
    console::error(format!("{} [{}]", error.message, error.code));
    Ok(ExitCode::FAILURE)
}

fn read_stubs(paths: &[PathBuf]) -> Result<Vec<Stub>> {
    let mut stubs: Vec<Stub> = Vec::new();
    for path in paths {
        let stub = read_stub(path)?;
        let bundle = stub.bundle();
        ensure_with!(
            stubs.iter().all(|other| other.bundle() != bundle),
            UNUSABLE_STUB,
            "{} is a second stub for {bundle}; give one for each role",
            path.display()
        );
        stubs.push(stub);
    }
    Ok(stubs)
}
