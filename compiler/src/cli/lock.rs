//! `bootpack lock`

use std::env;
use std::process::{Command, ExitCode};

use anyhow::Result;
use bootpack_bundle::Location;
use bootpack_bundle::errors::WithCode;

use crate::codes;
use crate::console::{print_each, warning};
use crate::deployment;
use crate::store::locks::{self, Lock, Locked};
use crate::store::target::{Target, TargetArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Why, for whoever the lock stops
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who to ask about the lock [default: USER@HOST]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Where the instances are [default: the spec's project_id, or else the bucket's project]
    #[arg(long, value_name = "ID")]
    project: Option<String>,
    /// Lock the objects only, and leave instances as they are
    #[arg(long, conflicts_with = "project")]
    no_instances: bool,
    /// Print the lock, and the instances that were skipped, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let names = deployment::names(&args.target)?;
    let locked = names.iter().map(|name| lock(name, &args)).collect::<Result<Vec<_>>>()?;
    print_each(&locked, args.json, Locked::to_string)?;
    Ok(ExitCode::SUCCESS)
}

fn lock(target: &Target, args: &Args) -> Result<Locked> {
    let store = target.open_published()?;
    let project = match args.project.clone() {
        None if args.no_instances || matches!(target.folder, Location::Folder(_)) => None,
        None => Some(match Lock::read(&store)?.and_then(|lock| lock.project) {
            Some(project) => project,
            None => target
                .project()
                .with_code(codes::PROJECT_UNKNOWN, || "pass --project, or --no-instances")?,
        }),
        named => named,
    };
    let by = args.by.clone().unwrap_or_else(user_at_host);
    let reason = args.reason.clone().unwrap_or_else(|| "no reason was given".to_owned());
    let locked = locks::lock(&store, &Lock::new(by, reason, target.deployment(), project))?;
    if args.reason.as_ref().is_some_and(|reason| *reason != locked.lock.reason) {
        warning!("it was locked already, and keeps its reason until it is unlocked");
    }
    Ok(locked)
}

fn user_at_host() -> String {
    let ask = |program: &str, flag: &str| {
        let output = Command::new(program).arg(flag).output().ok();
        let output = output.filter(|output| output.status.success());
        output.map_or("unknown".into(), |it| String::from_utf8_lossy(&it.stdout).trim().to_owned())
    };
    let user = env::var("SUDO_USER").unwrap_or_else(|_| ask("id", "-un"));
    format!("{user}@{}", ask("uname", "-n"))
}
