//! `bootpack try`

use std::fmt::Write;
use std::io::Write as _;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::report::{Outcome as StepOutcome, State};
use bootpack_bundle::{Algorithm, Location};
use serde_json::json;

use super::plan::Plan;
use crate::codes::{self, or_code};
use crate::compile::compile;
use crate::console::{note, print, print_json};
use crate::executables::ExecutableArgs;
use crate::files::{TemporaryFile, TemporaryFolder};
use crate::sandbox::{self, Boot, Change, Outcome, Trial};
use crate::signing::{PrivateKey, Signer};
use crate::spec::SpecArgs;
use crate::store::Store;
use crate::store::publish;
use crate::text::{count, printable};

/// A package installation changes thousands of files; `--json` has them all.
const LISTED_CHANGES: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Let the runners use this machine's network. What they do through it is real
    #[arg(long)]
    network: bool,
    /// Leave out the spec's `base` and `constraints`, which this machine may not meet
    #[arg(long)]
    any_machine: bool,
    /// Print the results and every changed file as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    executables: ExecutableArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut spec = args.spec.load_for_no_bucket()?;
    if args.any_machine {
        spec.base.clear();
        spec.constraints = Default::default();
    }
    let scratch = TemporaryFolder::new("bootpack-try-")
        .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
    let folder = scratch.path().to_owned();
    let store = folder.join("store");
    let store = Location::Folder(
        store.to_str().with_code(codes::LOCAL_FILE, || "TMPDIR is not UTF-8")?.to_owned(),
    );

    // A throw-away key: a trial must not leave a bundle that the author's real key vouches for.
    let signer = Signer::from(PrivateKey::generate(Algorithm::Ed25519)?);
    let bundle = compile(&spec, &store, &signer.public_key(), &args.executables.load()?)
        .map_err(or_code(codes::CANNOT_COMPILE))?;
    publish::upload(&Store::open(&bundle.folder)?, &bundle, &signer)?;
    let stub = TemporaryFile::new_in(&folder, 0o644)?;
    stub.file().write_all(bundle.stub.as_bytes())?;
    stub.replace(&folder.join(sandbox::STUB))?;

    match sandbox::boot(&Trial { folder, network: args.network })? {
        Outcome::Booted(boot) => {
            if args.json {
                let state = state(&boot);
                let runs = boot.status.as_ref().map_or(&[][..], |status| &status.runs);
                print_json(&json!({"state": state, "runs": runs, "changes": boot.changes}))?;
            } else {
                print(summary(&boot, &args))?;
            }
            Ok(if boot.stub_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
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

fn state(boot: &Boot) -> State {
    match &boot.status {
        _ if !boot.stub_succeeded => State::Failed,
        Some(status) if status.state == State::Rebooting => State::Rebooting,
        _ => State::Succeeded,
    }
}

fn summary(boot: &Boot, args: &Args) -> String {
    let mut text = String::new();
    for run in boot.status.iter().flat_map(|status| &status.runs).map(|it| &it.report) {
        let parent = run.parent.as_deref().map(|id| format!(", inside {}", printable(id)));
        let _ = writeln!(text, "\nSteps of {}{}", run.bundle, parent.unwrap_or_default());
        for step in &run.steps {
            let (outcome, ms) = (outcome(step.outcome), step.duration_ms);
            let detail = step.detail.as_deref().map(|detail| format!(": {}", printable(detail)));
            let id = printable(&step.id);
            let _ =
                writeln!(text, "  {outcome:<11} {ms:>6} ms  {id}{}", detail.unwrap_or_default());
        }
        let unreached = run.step_count.saturating_sub(run.steps.len());
        if unreached > 0 {
            let _ = writeln!(text, "  {} not reached", count(unreached, "step"));
        }
    }

    let _ = writeln!(text, "\nFiles changed: {}", boot.changes.len());
    for file in boot.changes.iter().take(LISTED_CHANGES) {
        let change = match file.change {
            Change::Added => "added",
            Change::Changed => "changed",
            Change::Removed => "removed",
        };
        let _ = writeln!(text, "  {change:<8} {}", printable(&file.path));
    }
    if let Some(more @ 1..) = boot.changes.len().checked_sub(LISTED_CHANGES) {
        let _ = writeln!(text, "  and {more} more (--json lists them all)");
    }

    text + "\n" + &verdict(boot, args)
}

fn outcome(outcome: StepOutcome) -> &'static str {
    match outcome {
        StepOutcome::Succeeded => "ok",
        StepOutcome::Unchanged => "unchanged",
        StepOutcome::Skipped => "skipped",
        StepOutcome::Failed => "FAILED",
        StepOutcome::Running | StepOutcome::Interrupted => "INTERRUPTED",
    }
}

fn verdict(boot: &Boot, args: &Args) -> String {
    match state(boot) {
        State::Succeeded => "The boot succeeded, in a sandbox that is now gone.\n".to_owned(),
        State::Rebooting => "The boot got as far as a reboot, where a trial ends.\n".to_owned(),
        _ => {
            let network = if args.network { "" } else { "network (--network shares yours), " };
            let users =
                if boot.unprivileged { ", and no user but root (sudo gives it them)" } else { "" };
            format!(
                "The boot failed. Unlike a VM, the sandbox has no {network}disks, mounting or \
                 systemd{users}.\n"
            )
        }
    }
}
