//! Runs one step, and records how it went.

use std::cell::Cell;

use anyhow::Result;
use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{OnFailure, Step, ensure_with};
use bootpack_runners::claims::Span;
use bootpack_runners::codes::{
    FILE_NOT_WRITTEN, INTERRUPTED, NESTED_RUN_FAILED, REBOOT_LOOP, VM_BUG,
};
use bootpack_runners::effects::Reach;
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{Applied, StepContext, kinds};

use super::acting::{Acting, with_line};
use crate::append_file::AppendFile;
use crate::applied::Update;
use crate::engine::progress::{self, Success};
use crate::engine::reboot::RebootRequest;
use crate::engine::services::Attempt;
use crate::engine::{install, lineage};
use crate::failure::Failure;
use crate::journal::Event;
use crate::planner::{Decision, MOST_REBOOTS};
use crate::process::{self, StepOutput};
use crate::{clock, console, panic, signals};

const SLOW_STEP_MS: u64 = 1000;

impl Acting<'_> {
    /// Returns whether the run goes on. `owner` is the position of a task's playbook, or else `at`.
    pub(super) fn run(
        &mut self,
        at: usize,
        owner: usize,
        decision: Decision,
        heading: &str,
    ) -> bool {
        let step = self.walk.plan[at].step;
        let start_ms = self.recorder.elapsed_ms();
        console::say(heading);
        let mut output = StepOutput::begin(&self.walk.outset.services.name, &step.id);
        let result = self.carry_out(at, owner, decision, start_ms, &mut output);
        let result = result.map_err(|error| Failure::of(&error, FILE_NOT_WRITTEN));
        let was_cut_off =
            || signals::stop_signal().is_some() || RebootRequest::under_way().is_some();
        let (outcome, detail) = match &result {
            Ok(Applied::Changed) => (Outcome::Succeeded, None),
            Ok(Applied::Unchanged) => (Outcome::Unchanged, None),
            Ok(Applied::Skipped(why)) => (Outcome::Skipped, Some(why.clone())),
            Err(failure) if was_cut_off() => (Outcome::Interrupted, Some(failure.message.clone())),
            Err(failure) => (Outcome::Failed, Some(failure.message.clone())),
        };
        if outcome == Outcome::Succeeded {
            self.last_change = Some(at);
        }
        let duration_ms = self.recorder.elapsed_ms() - start_ms;
        let detail = with_line(step, detail);
        self.recorder.note(&Event::StepEnded(StepReport {
            id: step.id.clone(),
            outcome,
            start_ms,
            duration_ms,
            detail,
        }));
        match result {
            Err(failure) => {
                self.failed_playbook = (owner != at).then_some(owner);
                return self.fail(step, outcome, failure, output);
            }
            Ok(Applied::Skipped(why)) => {
                self.gave_up.push(at);
                console::say(format!("{heading}: skipped, {why}"));
            }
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
            process::end_leftovers(&lineage::marks(&self.walk.outset.services.name, &step.id));
        }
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

    fn carry_out(
        &mut self,
        at: usize,
        owner: usize,
        decision: Decision,
        start_ms: u64,
        output: &mut StepOutput,
    ) -> Result<Applied> {
        let walk = self.walk;
        let planned = &walk.plan[at];
        let step = planned.step;
        let services = walk.outset.services;
        ensure_with!(
            decision != Decision::RebootLoop,
            REBOOT_LOOP,
            "a shutdown cut it off in each of the last {MOST_REBOOTS} boots, which looks like a reboot loop; \
             if it reboots the machine itself, have it use `reboot: true` or $BOOTPACK_REBOOT_FILE"
        );
        if decision.only_writes_file() {
            walk.owe_for_change(at, true)?;
            let write = |context: &StepContext| kinds::write_only(step, context);
            walk.with_context(Some(at), Attempt::unlimited(&step.id), output, write)?;
            return Ok(Applied::Changed);
        }
        if owner != at {
            self.begin_playbook(owner)?;
        }
        progress::record_start(planned, start_ms, walk.state, self.recorder)?;
        let applied = self.apply(at, owner, output)?;
        self.attempts.note_bare_name(step, true);

        let runs_code = walk.effects(at).reach == Reach::Code;
        if runs_code && walk.purpose().is_live() {
            ensure_with!(
                !lineage::failed_nested_runs(&services.name)?.contains(&step.id),
                NESTED_RUN_FAILED,
                "it ran another bundle's stub, which failed"
            );
        }
        let script_asked = services.has_asked_for_reboot();
        if step.policy.reboot || script_asked {
            walk.state.add(&[Debt::Reboot(step.id.clone())])?;
        }
        let rebooted = step.policy.reboot || step.is_runner() && script_asked;
        if rebooted || step.runs_once() {
            // The step will not run again, so a kill must not lose the note of what it has changed.
            walk.claims.borrow_mut().settle(&self.spans)?;
        }
        let success = Success {
            purpose: walk.purpose(),
            rebooted,
            ran_programs: walk.effects(at).reach != Reach::Paths,
            secrets: walk.digest_of_secrets(at),
        };
        success.record(planned, walk.state, self.recorder)?;
        self.note_baked(planned, rebooted);
        Ok(applied)
    }

    /// Applies the step, and owes what follows from its change.
    fn apply(&mut self, at: usize, owner: usize, output: &mut StepOutput) -> Result<Applied> {
        let walk = self.walk;
        let reach = walk.effects(at).reach;
        if reach != Reach::Paths {
            walk.mask_secrets();
            self.held.hold_state();
        }
        let announced = Cell::new(None);
        let before_change = |is_news: bool| match announced
            .replace(announced.get().max(Some(is_news)))
            < Some(is_news)
        {
            true => walk.owe_for_change(at, is_news),
            false => Ok(()),
        };
        let span = Span::begin(at);
        let result = panic::catch(|| self.attempts.make(at, owner, output, &before_change));
        if announced.get().is_some() || reach != Reach::Code {
            self.held.note_state_change();
        }
        if let Some(file) = output.log.file.take() {
            self.held.hold_log(output.log.path.clone(), file);
        }
        let has_done_nothing = matches!(result, Ok(Applied::Unchanged)) && reach != Reach::Code;
        if reach != Reach::Paths && !has_done_nothing {
            self.spans.push(span.end());
            self.restore_own_files();
        }
        if matches!(result, Ok(Applied::Changed))
            && (announced.get().is_none() || reach == Reach::Code)
        {
            walk.owe_for_action(at)?;
        }
        result
    }

    /// A finished version of the playbook stops counting before a task changes what that left.
    fn begin_playbook(&mut self, at: usize) -> Result<()> {
        let state = self.walk.state;
        let playbook = &self.walk.plan[at];
        let id = &playbook.step.id;
        let is_forgotten = state.applied().knows(id) && state.applied().step(id).is_none();
        if playbook.replaces_finished && playbook.decision.has_work() && !is_forgotten {
            state.write(Update::Forgotten(id.clone()))?;
            state.sync()?;
        }
        Ok(())
    }

    /// Writes again what the step has mounted over or removed.
    fn restore_own_files(&mut self) {
        let applied = self.walk.state.file.borrow_mut().with_file(AppendFile::follow_path);
        let journals = self.recorder.follow_journal_path().and(applied);
        let restored = journals.and(self.held.restore());
        self.recorder.tolerate(restored.and(self.walk.claims.borrow_mut().refresh()));
        install::install_command_if_missing();
    }
}
