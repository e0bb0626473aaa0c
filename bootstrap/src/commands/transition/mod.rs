//! What `update` and `rollback` share: moving a running machine to a verified bundle.

mod nested;
mod outcome;
mod preview;

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::Verified;
use outcome::{Outcome, State};

use super::startup_script::NextBoot;
use super::{emit, emit_json};
use crate::engine::{Exit, LiveBundle};
use crate::planner::{self, Plan};
use crate::purpose::Purpose;
use crate::{console, mask};

#[derive(clap::Args)]
pub struct Options {
    /// Print what would run, with the changes to files, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot if a step needs that; otherwise the reboot is only reported
    #[arg(long)]
    pub(super) reboot: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// The words that ask another bootpack-vm for the same.
    pub(super) fn command_line<'a>(&self, command: &'a str) -> Vec<&'a str> {
        let flags = [("--dry-run", self.dry_run), ("--reboot", self.reboot), ("--json", self.json)];
        [command].into_iter().chain(flags.into_iter().filter(|it| it.1).map(|it| it.0)).collect()
    }

    fn print(&self, outcome: &Outcome) -> Result<()> {
        if self.json { emit_json(outcome) } else { emit(mask::text(&outcome.to_string())) }?;
        outcome.next_boot.warning().into_iter().for_each(console::warn);
        Ok(())
    }
}

pub fn carry_out(
    live: LiveBundle,
    bundle: &Verified,
    purpose: Purpose,
    next_boot: NextBoot,
    options: &Options,
) -> Result<Exit> {
    live.check_machine()?;
    let plan = live.plan()?;
    let mut outcome = Outcome::new(bundle, &live, next_boot);
    if purpose == Purpose::Rollback {
        outcome.not_undone = scripts_left_behind(&live, &plan);
    }
    let has_work = plan.steps.iter().any(|planned| planned.decision.has_work())
        || !plan.undo.is_empty()
        || !plan.pruned.is_empty();
    let wants_reboot = options.reboot && outcome.reboot_owed.is_some();
    if purpose == Purpose::Update && !has_work && !wants_reboot && live.is_reported_as_done() {
        outcome.state = State::Unchanged;
    } else if options.dry_run {
        preview::fill(&mut outcome, &live, &plan)?;
        nested::preview(&mut outcome, &live, &plan, purpose)?;
    } else {
        let (mut inner, mut printed) = (nested::prepare(&live, &plan, purpose, next_boot)?, Ok(()));
        let exit = live.run(&plan, &mut |summary| {
            outcome.fill(summary, &outcome::decisions(&plan));
            nested::report(&mut outcome, std::mem::take(&mut inner));
            printed = options.print(&outcome);
        })?;
        return printed.map(|()| exit);
    }
    options.print(&outcome).map(|()| Exit::Code(ExitCode::SUCCESS))
}

/// The scripts of the bundle that is being left which the plan's bundle lacks or has otherwise,
/// unless they are known not to have started.
fn scripts_left_behind(live: &LiveBundle, plan: &Plan) -> Vec<String> {
    let wanted: HashMap<_, _> = plan.steps.iter().map(|it| (&it.step.id, it)).collect();
    let steps = live.earlier_steps().iter();
    let left = steps.filter(|step| planner::is_script(step)).filter(|step| {
        let planned = wanted.get(&step.id);
        planned.is_none_or(|it| it.fingerprint != step.fingerprint() && !it.decision.is_finished())
    });
    left.map(|step| step.id.clone()).collect()
}
