//! `bootpack try`, and the setting up of a sandbox that `bootpack record` shares with it.

mod selection;
mod setup;
pub mod summary;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::report::State;
use serde_json::json;

pub use self::setup::{Publisher, SandboxArgs};
use super::plan::Plan;
use crate::codes;
use crate::console::{note, print, print_json};
use crate::deployment::Deployment;
use crate::sandbox::{self, Outcome, Trial};
use crate::spec::SpecArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Boot this earlier spec first, and then show the update from it
    #[arg(long, value_name = "SPEC")]
    from: Option<PathBuf>,
    /// Let the runners use this machine's network. What they do through it is real
    #[arg(long)]
    network: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Print the results and every changed file as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let publisher = Publisher::new(&args.sandbox, args.network)?;
    let choices = &args.spec.choices;
    let compile = |path: &PathBuf| {
        // With --from, the values on the command line may be for the other side.
        let deployment = match args.from {
            Some(_) => Deployment::find(path)?,
            None => Deployment::with_choices(path, choices)?,
        };
        let source = SpecArgs { spec: path.clone(), choices: choices.clone() };
        let spec = publisher.load(&source, deployment.as_ref())?;
        anyhow::Ok((publisher.build(spec.clone())?, spec))
    };
    let (bundle, spec) = compile(&args.spec.spec)?;
    let earlier = args.from.as_ref().map(compile).transpose()?;
    let both = earlier.iter().map(|(earlier, _)| earlier).chain([&bundle]);
    args.sandbox
        .selection
        .check(&Vec::from_iter(both.flat_map(|bundle| &bundle.manifest.steps)))?;
    if let Some((earlier, _)) = earlier {
        publisher.publish(earlier, sandbox::EARLIER_STUB)?;
    }
    let bundle = publisher.publish(bundle, sandbox::STUB)?;

    let trial = Trial { has_earlier: args.from.is_some(), ..publisher.trial()? };
    match sandbox::boot(&trial)? {
        Outcome::Booted(boot) => {
            if args.json {
                print_json(&json!({
                    "state": summary::state(&boot),
                    "runs": boot.status.as_ref().map_or(&[][..], |status| &status.runs),
                    "changes": boot.changes,
                    "reboots": boot.reboots,
                    "earlier_spec_failed": boot.is_of_earlier,
                    "sandbox_cause": summary::sandbox_cause(&boot, &trial),
                }))?;
            } else {
                print(summary::text(&boot, &trial))?;
            }
            let has_succeeded = summary::state(&boot) == State::Succeeded;
            Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Outcome::BadImage(why) => Err(args.sandbox.bad_image(&why)),
        Outcome::Unavailable(why) => {
            let plan = Plan::new(&spec, &bundle.manifest.steps, bundle.playbooks);
            if args.json {
                print_json(
                    &json!({"state": State::NotStarted, "error_code": codes::NO_SANDBOX.name, "no_sandbox": why, "plan": plan}),
                )?;
            } else {
                print(plan.text())?;
            }
            let reason =
                codes::NO_SANDBOX.label(format_args!("there is no sandbox here ({})", why.reason));
            note!(
                "The bundle compiled and was signed, but nothing was run: {reason}\nhelp: {}",
                why.help
            );
            Ok(ExitCode::FAILURE)
        }
    }
}
