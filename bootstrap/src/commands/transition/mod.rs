//! What `update` and `rollback` share: moving a running machine to a verified bundle.

mod outcome;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_runners::effects::Reach;
use bootpack_runners::{Machine, kinds};
use outcome::{Outcome, State};

use super::startup_script::NextBoot;
use super::{emit, emit_json};
use crate::engine::{Exit, Fetched, Goal, LiveBundle, RunRequest, Survey};
use crate::purpose::Purpose;
use crate::{console, files, mask, paths};

#[derive(clap::Args)]
pub struct Options {
    /// Print what would run, with the changes to files, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Also run the unchanged scripts that every boot runs
    #[arg(long)]
    all: bool,
    /// Reboot if a step needs that; otherwise the reboot is only reported
    #[arg(long)]
    reboot: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// The words that ask another bootpack-vm for the same.
    pub(super) fn command_line<'a>(&self, command: &'a str) -> Vec<&'a str> {
        let flags = [
            ("--dry-run", self.dry_run),
            ("--all", self.all),
            ("--reboot", self.reboot),
            ("--json", self.json),
        ];
        [command].into_iter().chain(flags.into_iter().filter(|it| it.1).map(|it| it.0)).collect()
    }

    /// Takes the bundle's lock, waiting for a run that has it.
    pub(super) fn open<'a>(
        &self,
        fetched: &'a Fetched,
        purpose: Purpose,
    ) -> Result<LiveBundle<'a>> {
        let request =
            RunRequest { runs_all: self.all, may_reboot: self.reboot, ..fetched.request(purpose) };
        LiveBundle::open(&fetched.bundle, request, fetched.connections.clone())
    }

    fn print(&self, outcome: &Outcome) -> Result<()> {
        if self.json { emit_json(outcome) } else { emit(mask::text(&outcome.to_string())) }?;
        outcome.next_boot.warning().into_iter().for_each(console::warn);
        Ok(())
    }
}

pub fn carry_out(
    live: LiveBundle,
    purpose: Purpose,
    next_boot: NextBoot,
    options: &Options,
) -> Result<Exit> {
    live.check_machine()?;
    let survey = live.survey(if options.dry_run { Goal::Preview } else { Goal::Prepare })?;
    let mut outcome = Outcome::planned(&survey, next_boot);
    if purpose == Purpose::Rollback {
        outcome.not_undone = scripts_left_behind(&live, &survey);
    }
    if !options.dry_run {
        files::remove_for_this_boot(Path::new(paths::REFUSED_UPDATE));
    }
    let wants_reboot = options.reboot && outcome.reboot_owed.is_some();
    if !survey.has_work() && !wants_reboot && live.is_reported_as_done() && !live.is_rolling_back()
    {
        outcome.state = State::Unchanged;
    } else if !options.dry_run {
        let mut printed = Ok(());
        let exit = live.run(survey, &mut |summary, survey| {
            // Its large files go with the survey. A reboot may follow, which this process does not outlast.
            survey.into_iter().for_each(|survey| outcome.fill(summary.clone(), &survey));
            printed = options.print(&outcome);
        })?;
        return printed.map(|()| exit);
    }
    options.print(&outcome).map(|()| Exit::Code(ExitCode::SUCCESS))
}

/// The scripts of the bundle that is being left which the new bundle lacks or has otherwise, unless
/// they are known not to have started.
fn scripts_left_behind(live: &LiveBundle, survey: &Survey) -> Vec<String> {
    let machine = Machine::detect();
    let earlier =
        live.earlier.iter().flat_map(|manifest| &manifest.steps).filter(|step| !step.is_check());
    let left =
        earlier.filter(|step| kinds::effects(step, &machine).reach == Reach::Code).filter(|step| {
            let wanted = live.steps().iter().find(|wanted| wanted.id == step.id);
            let found = survey.steps.iter().find(|found| found.id == step.id);
            wanted.zip(found).is_none_or(|(wanted, found)| {
                wanted.fingerprint() != step.fingerprint() && found.decision.has_work()
            })
        });
    left.map(|step| step.id.clone()).collect()
}
