//! `bootpack logs`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::report::bundle_label;
use jiff::Timestamp;

use super::fleet_args::{ProjectArg, parse_since};
use crate::console::{print_each, warning};
use crate::deployment;
use crate::fleet::{LogQuery, LogSummary};
use crate::store::target::{Target, TargetArgs};
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Show every run of these VMs, with its steps; repeat it, or use commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    instance: Vec<String>,
    /// Read back to this time (2027-01-31T09:00:00Z), or this long ago (7d)
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = parse_since)]
    since: Timestamp,
    #[command(flatten)]
    project: ProjectArg,
    /// Print the groups and every run's report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

/// Reads no bundle, so that it also works after the deployment has been destroyed.
pub fn run(args: Args) -> Result<ExitCode> {
    let names = deployment::names(&args.target)?;
    let summaries = names.iter().map(|name| read(name, &args)).collect::<Result<Vec<_>>>()?;
    let text = if args.instance.is_empty() { LogSummary::to_string } else { LogSummary::each_run };
    print_each(&summaries, args.json, text)?;
    Ok(ExitCode::SUCCESS)
}

fn read(target: &Target, args: &Args) -> Result<LogSummary> {
    let project = args.project.or_that_of(target)?;
    let bundle = bundle_label(&target.folder);
    let query = LogQuery {
        project: &project,
        bundle: &bundle,
        instances: &args.instance,
        since: args.since,
    };
    let mut logged = query.read()?;
    if let Some(role) = &args.target.choices.role {
        // A run that failed before it had read its manifest knew no role.
        logged.runs.retain(|run| run.report.bundle.role.as_ref().is_none_or(|it| it == role));
    }
    if logged.is_cut_short {
        warning!("older entries were left unread; narrow the search with --since or --instance");
    }
    if logged.unreadable > 0 {
        warning!(
            "passed over {} that this bootpack cannot read",
            count(logged.unreadable, "report")
        );
    }
    Ok(LogSummary::new(bundle, logged))
}
