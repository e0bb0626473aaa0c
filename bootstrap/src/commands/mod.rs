//! The commands that people run on a VM.

pub mod blame;
pub mod collect;
pub mod drift;
pub mod health;
pub mod logs;
pub mod recording;
pub mod rerun;
pub mod rollback;
pub mod rollout;
pub mod status;
pub mod update;

mod hand_over;
mod installed;
mod startup_script;
mod transition;

use std::io::{self, Write};

use anyhow::Result;
use bootpack_bundle::report::{Outcome, Report, State};
use bootpack_bundle::{Step, bail_with, ensure_with};
use bootpack_runners::codes::{NO_SUCH_STEP, NOT_ROOT, OUTPUT_FAILED};

use crate::console::plain;
use crate::journal::{self, Run, records};
use crate::source::cached_manifest;

/// Stands where a step's id would, in a finding about the bundle's `base` and `constraints`.
const CONSTRAINTS: &str = "constraints";

#[derive(clap::Args)]
pub struct WhichBundle {
    /// Only this bundle, where the machine has run several: NAME or DEPLOYMENT/NAME[@ROLE]
    #[arg(long, value_name = "BUNDLE")]
    bundle: Option<String>,
}

impl WhichBundle {
    /// This boot's runs, and the last run of each bundle that has had none in this boot.
    fn runs(&self) -> Result<Vec<Run>> {
        let current = records::runs(None)?;
        let is_older = |run: &Run| current.iter().all(|other| other.name() != run.name());
        let mut runs: Vec<_> =
            journal::latest_runs().into_iter().filter(is_older).map(Run::closed).collect();
        runs.extend(current);
        ensure_with!(
            !runs.is_empty(),
            NO_SUCH_STEP,
            "no bundle has run on this machine{}",
            root_hint()
        );
        if let Some(wanted) = &self.bundle {
            runs.retain(|run| {
                let key = &run.report().bundle;
                [&key.name, &key.store_folder(), &key.to_string(), &run.name().to_string()]
                    .contains(&wanted)
            });
            ensure_with!(
                !runs.is_empty(),
                NO_SUCH_STEP,
                "no bundle named {wanted} has run on this machine"
            );
        }
        Ok(runs)
    }

    /// Those of the latest boot in which any ran.
    fn latest_runs(&self) -> Result<Vec<Run>> {
        let mut runs = self.runs()?;
        let boot_id = runs.last().map(|run| run.report().boot_id.clone());
        runs.retain(|run| Some(&run.report().boot_id) == boot_id.as_ref());
        Ok(runs)
    }

    /// A step by its id, its destination or the last part of that.
    fn find_step(&self, wanted: &str) -> Result<(Run, String)> {
        let runs = self.runs()?;
        let steps: Vec<_> = runs
            .iter()
            .flat_map(|run| step_ids(run).into_iter().map(move |id| (run, id)))
            .collect();
        let is_exact =
            |id: &str| id == wanted || id.strip_prefix(Step::RUNNER_PREFIX) == Some(wanted);
        let mut found: Vec<_> = steps.iter().filter(|(_, id)| is_exact(id)).collect();
        if found.is_empty() {
            found.extend(steps.iter().filter(|(_, id)| id.ends_with(&format!("/{wanted}"))));
        }
        match found[..] {
            [(run, id)] => Ok(((*run).clone(), id.clone())),
            [] => bail_with!(
                NO_SUCH_STEP,
                "there is no step {wanted}; `bootpack-vm status --all` lists them"
            ),
            _ => {
                let choices: Vec<_> =
                    found.iter().map(|(run, id)| format!("--bundle {} {id}", run.name())).collect();
                bail_with!(NO_SUCH_STEP, "{wanted} could be any of: {}", choices.join(", "))
            }
        }
    }
}

/// While the manifest is in the cache, this includes the steps that the run never reached.
fn step_ids(run: &Run) -> Vec<String> {
    let report = run.report();
    match cached_manifest(&report.digest).filter(|_| report.step_count > 0) {
        Some(manifest) => manifest.steps.into_iter().map(|step| step.id).collect(),
        None => report.steps.iter().map(|step| step.id.clone()).collect(),
    }
}

fn root_hint() -> &'static str {
    if nix::unistd::geteuid().is_root() { "" } else { " in this boot; earlier boots need root" }
}

fn require_root(command: &str) -> Result<()> {
    ensure_with!(
        nix::unistd::geteuid().is_root(),
        NOT_ROOT,
        "`bootpack-vm {command}` needs root: use sudo"
    );
    Ok(())
}

/// A reader such as `head` that has seen enough is no failure.
fn emit(bytes: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(bytes.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(OUTPUT_FAILED.error(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn emit_json(value: &impl serde::Serialize) -> Result<()> {
    emit(serde_json::to_string_pretty(value)? + "\n")
}

fn title(report: &Report) -> String {
    let inside = report.parent.as_ref().map(|step| format!(" (inside {})", plain(step)));
    format!("{}{}", report.bundle, inside.unwrap_or_default())
}

fn state_word(state: State) -> &'static str {
    match state {
        State::NotStarted => "not started",
        State::Running => "running",
        State::Rebooting => "rebooting",
        State::Succeeded => "succeeded",
        State::Failed => "failed",
    }
}

fn outcome_word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Running => "running",
        Outcome::Succeeded => "succeeded",
        Outcome::Unchanged => "unchanged",
        Outcome::Skipped => "skipped",
        Outcome::Failed => "failed",
        Outcome::Interrupted => "interrupted",
    }
}
