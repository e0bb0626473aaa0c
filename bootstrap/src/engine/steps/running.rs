//! Runs one step, and records how it went.

use anyhow::Result;
use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{Action, OnFailure, Step, Task, ensure_with};
use bootpack_runners::codes::{FILE_NOT_WRITTEN, INTERRUPTED, REBOOT_LOOP, VM_BUG};
use bootpack_runners::kinds::Applied;

use super::{Steps, with_line};
use crate::applied::Update;
use crate::engine::progress::{self, Success};
use crate::engine::reboot::RebootRequest;
use crate::engine::{install, lineage};
use crate::failure::Failure;
use crate::journal::Event;
use crate::planner::{Decision, MOST_REBOOTS, PlannedStep};
use crate::process::{self, StepOutput};
use crate::purpose::Purpose;
use crate::{clock, console, panic, signals};

const SLOW_STEP_MS: u64 = 1000;

impl<'a> Steps<'a> {
    /// Returns whether the run goes on. `playbook` is the step that a task belongs to.
    pub(super) fn run(
        &mut self,
        planned: &PlannedStep<'a>,
        playbook: Option<&PlannedStep<'a>>,
        watchers: &[&str],
        heading: &str,
    ) -> bool {
        console::say(heading);
        let (step, start_ms) = (planned.step, self.recorder.elapsed_ms());
        let mut output = StepOutput::begin(&self.services.name, &step.id);
        let result = (playbook.map_or(Ok(()), |playbook| self.begin_playbook(playbook)))
            .and_then(|()| self.carry_out(planned, watchers, start_ms, &mut output))
            .map_err(|error| Failure::of(&error, FILE_NOT_WRITTEN));
        let was_cut_off =
            || signals::stop_signal().is_some() || RebootRequest::under_way().is_some();
        let (outcome, detail) = match &result {
            Ok(Applied::Changed | Applied::NeedsReboot) => (Outcome::Succeeded, None),
            Ok(Applied::Unchanged) => (Outcome::Unchanged, None),
            Ok(Applied::Skipped(why)) => (Outcome::Skipped, Some(why.clone())),
            Err(failure) if was_cut_off() => (Outcome::Interrupted, Some(failure.message.clone())),
            Err(failure) => (Outcome::Failed, Some(failure.message.clone())),
        };
        let duration_ms = self.recorder.elapsed_ms() - start_ms;
        self.recorder.note(&Event::StepEnded(StepReport {
            id: step.id.clone(),
            outcome,
            start_ms,
            duration_ms,
            detail: with_line(step, detail),
        }));
        match result {
            Err(failure) => return self.fail(step, outcome, failure, output),
            Ok(Applied::Skipped(why)) => console::say(format!("{heading}: skipped, {why}")),
            Ok(_) if duration_ms >= SLOW_STEP_MS => {
                console::say(format!("{heading}: took {}", clock::readable(duration_ms)))
            }
            Ok(_) => {}
        }
        true
    }

    fn fail(
        &mut self,
        step: &Step,
        outcome: Outcome,
        failure: Failure,
        mut output: StepOutput,
    ) -> bool {
        if failure.code == VM_BUG {
            process::end_leftovers(&lineage::marks(&self.services.name, &step.id));
        }
        self.failed_playbook = step.action.task().map(Task::playbook_step);
        let message = with_line(step, Some(failure.message)).unwrap_or_default();
        let failure = Failure { message, ..failure };
        let failure = match outcome {
            Outcome::Interrupted => {
                Failure { code: INTERRUPTED, ..failure }.at_step(&step.id, "was interrupted")
            }
            _ => failure.at_step(&step.id, "failed"),
        };
        output.note(&failure.message);
        let goes_on = outcome == Outcome::Failed && step.policy.on_failure == OnFailure::Continue;
        if goes_on {
            console::warn(format!("{}; going on, as on_failure says", failure.message));
        }
        self.failures.push(Failure { log_tail: output.tail(), ..failure });
        goes_on
    }

    /// A finished version of the playbook stops counting before a task changes what that left.
    fn begin_playbook(&mut self, playbook: &PlannedStep<'a>) -> Result<()> {
        let id = &playbook.step.id;
        if self.begun_playbook.replace(id) == Some(id) {
            return Ok(());
        }
        self.attempts.begin_playbook(playbook.step);
        let is_replaced = playbook.replaces_finished && self.services.purpose != Purpose::Repair;
        if is_replaced && matches!(playbook.decision, Decision::Run(_)) {
            self.applied.write(Update::Forgotten(id.clone()))?;
            self.applied.sync()?;
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        planned: &PlannedStep<'a>,
        watchers: &[&str],
        start_ms: u64,
        output: &mut StepOutput,
    ) -> Result<Applied> {
        let step = planned.step;
        ensure_with!(
            planned.decision != Decision::RebootLoop,
            REBOOT_LOOP,
            "a shutdown cut it off in each of the last {MOST_REBOOTS} boots, which looks like a reboot loop; \
             if it reboots the machine itself, have it use `reboot: true` or $BOOTPACK_REBOOT_FILE"
        );
        let purpose = self.services.purpose;
        progress::record_start(planned, purpose, start_ms, self.applied, self.recorder)?;
        let is_tree = matches!(&step.action, Action::Tree(_) | Action::PackedTree(_));
        let runs_programs =
            !is_tree && !matches!(&step.action, Action::File(_) | Action::Absent(_));
        if runs_programs {
            self.held.hold_state();
        }
        let mut on_difference = || progress::record_due(watchers.iter().copied(), self.applied);
        let result = panic::catch(|| {
            self.attempts.make(step, output, !watchers.is_empty(), &mut on_difference)
        });
        if !step.is_runner() || is_tree || self.services.originals.prunes() {
            self.held.note_state_change();
        }
        if let Some(file) = output.log.file.take() {
            self.held.hold_log(output.log.path.clone(), file);
        }
        if runs_programs {
            self.restore_own_files();
        }
        let applied = result?;
        self.attempts.note_bare_name(step, true);
        let script_asked = self.services.reboot_file.exists();
        if step.policy.reboot || script_asked || applied == Applied::NeedsReboot {
            self.pending_reboot.set(&step.id)?;
        }
        let rebooted = step.policy.reboot || step.is_runner() && script_asked;
        let success = Success { purpose, rebooted, ran_programs: runs_programs };
        success.record(planned, self.applied, self.recorder)?;
        self.note_baked(planned, rebooted);
        Ok(applied)
    }

    /// Writes again what the step has mounted over or removed.
    fn restore_own_files(&mut self) {
        let journals = self.recorder.follow_journal_path().and(self.applied.file.follow_path());
        self.recorder.tolerate(journals.and(self.held.restore()));
        install::install_command_if_missing();
    }
}
