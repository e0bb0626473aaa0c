//! `bootpack wait`

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::fleet_args::{ProjectArg, parse_duration, parse_label, parse_since};
use crate::audit::Bundle;
use crate::console::{print, print_json, print_to_stderr, warning};
use crate::deployment::Deployment;
use crate::fleet::{Expected, LiveTable, Selection, Summary, Watch, complete_from_logs, timeline};
use crate::store::target::{Target, TargetArgs};

/// How long the last look may go on asking VMs after the time is up.
const GRACE: Duration = Duration::from_secs(300);

/// Compute Engine allows 10 guest attribute queries a minute for each VM. This leaves room for the
/// extra look when the time is up.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(7);

/// How often Cloud Logging is asked for the output of a step that has only just failed.
const LOG_TRIES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait, such as 90s or 10m; 0 looks once
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = parse_duration)]
    timeout: Duration,
    /// Wait until at least this many VMs exist
    #[arg(long, value_name = "N", default_value = "1")]
    count: NonZeroUsize,
    /// Follow these VMs, with or without the deployment's label; repeat it, or use commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    instance: Vec<String>,
    /// Follow only the VMs with this label (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    project: ProjectArg,
    /// Ignore runs that began before this time (2027-01-31T09:00:00Z), or longer ago (5m)
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// The pause between looks; at least 7s
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    interval: Duration,
    /// Print every VM's state and report as JSON
    #[arg(long)]
    json: bool,
    /// Print a page with a timeline of each VM's steps
    #[arg(long, conflicts_with = "json")]
    html: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let deployment = Deployment::of_target(&args.target)?;
    let (target, expected) = expected(deployment.as_ref(), &args.target)?;
    let project = args.project.or_that_of(&target)?;
    let selection = Selection {
        project: project.clone(),
        names: args.instance,
        labels: args.label,
        count: args.count.get(),
        since: args.since,
        slurm_groups: deployment.map(|deployment| deployment.slurm_groups).unwrap_or_default(),
    };
    if args.interval < SHORTEST_INTERVAL {
        let seconds = SHORTEST_INTERVAL.as_secs();
        warning!("--interval is raised to {seconds}s, as a VM may be asked only 10 times a minute");
    }
    let interval = args.interval.max(SHORTEST_INTERVAL);
    let mut summary = follow(Watch::new(selection, expected), args.timeout, interval)?;
    let tries = if args.timeout.is_zero() { 1 } else { LOG_TRIES };
    if let Err(error) = complete_from_logs(&mut summary, &project, tries) {
        warning!("the failed steps' output is not shown: {error:#}");
    }
    match (args.json, args.html) {
        (true, _) => print_json(&summary)?,
        (_, true) => {
            print_to_stderr(&summary);
            print(timeline::render(&summary)?)?;
        }
        _ => print(summary.to_string())?,
    }
    Ok(if summary.succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn expected(deployment: Option<&Deployment>, args: &TargetArgs) -> Result<(Target, Expected)> {
    if let Some(deployment) = deployment {
        let name = deployment.chosen(&args.choices)?[0].name();
        return Ok((name, Expected::deployed(&deployment.digests(&args.choices)?)));
    }
    let (target, spec) = args.load()?;
    let store = target.open_published()?;
    let expected = match spec {
        Some(spec) => Expected::spec(spec, store),
        None => {
            let digest = target.one_bundle(&store)?;
            Expected::bundle(Bundle::open(&store, digest, None)?.manifest().bundle.clone(), digest)
        }
    };
    Ok((target, expected))
}

fn follow(mut watch: Watch, timeout: Duration, interval: Duration) -> Result<Summary> {
    let deadline = Instant::now() + timeout;
    let mut table = LiveTable::default();
    loop {
        let summary = watch.look(deadline + GRACE)?;
        let left = deadline.saturating_duration_since(Instant::now());
        if !summary.timed_out || left.is_zero() {
            return Ok(summary);
        }
        table.show(&summary);
        thread::sleep(interval.min(left));
    }
}
