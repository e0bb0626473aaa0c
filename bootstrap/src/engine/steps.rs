//! Takes the planned steps in turn: skips or runs each, and records how it went.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{Action, BundleStage, OnFailure, Step, Task, ensure_with};
use bootpack_runners::codes::{FILE_NOT_WRITTEN, INTERRUPTED, REBOOT_LOOP, VM_BUG};
use bootpack_runners::kinds::{self, Applied, Check};

use super::attempts::Attempts;
use super::progress::{self, Success};
use super::reboot::{PendingReboot, Reboot, RebootRequest};
use super::relocation::HeldFiles;
use super::services::Services;
use super::{install, lineage};
use crate::applied::{Baked, StateFile, Update};
use crate::failure::Failure;
use crate::journal::{Event, Recorder};
use crate::planner::{self, Decision, MOST_REBOOTS, PlannedStep, RunReason, SkipReason};
use crate::process::{self, StepOutput};
use crate::purpose::Purpose;
use crate::{clock, console, mask, panic, signals};

const SLOW_STEP_MS: u64 = 1000;

pub struct Steps<'a> {
    services: &'a Services,
    recorder: &'a mut Recorder,
    applied: &'a mut StateFile,
    failures: &'a mut Vec<Failure>,
    pending_reboot: PendingReboot,
    /// How the steps that a `rerun` leaves out went in this boot.
    earlier: HashMap<String, StepReport>,
    attempts: Attempts<'a>,
    /// The id of the compiled playbook whose tasks were taken last.
    begun_playbook: Option<&'a str>,
    /// The id of the compiled playbook in which a task failed last. Its other tasks are skipped.
    failed_playbook: Option<String>,
    pub baked: Vec<(String, Baked)>,
    pub held: HeldFiles,
    /// Whether steps were left for after a reboot.
    pub waits_for_reboot: bool,
}

impl<'a> Steps<'a> {
    pub fn new(
        services: &'a Services,
        recorder: &'a mut Recorder,
        applied: &'a mut StateFile,
        failures: &'a mut Vec<Failure>,
        earlier: Vec<StepReport>,
    ) -> Self {
        let outermost_run = recorder.run().outermost().clone();
        Self {
            attempts: Attempts::new(services, outermost_run),
            services,
            recorder,
            applied,
            failures,
            pending_reboot: PendingReboot::read(&services.name),
            earlier: earlier.into_iter().map(|step| (step.id.clone(), step)).collect(),
            begun_playbook: None,
            failed_playbook: None,
            baked: Vec::new(),
            waits_for_reboot: false,
            held: HeldFiles::new(&services.name),
        }
    }

    pub fn take_all(&mut self, steps: &[PlannedStep<'a>]) -> Option<Reboot> {
        let mut reboot = None;
        for (at, planned) in steps.iter().enumerate() {
            let (id, decision) = (&planned.step.id, self.decision(planned));
            let task = planned.step.action.task();
            let line = task.map(|task| format!(" (line {})", task.line)).unwrap_or_default();
            let heading = format!("[{}/{}] {id}{line}", at + 1, steps.len());
            let runner = task.map_or_else(|| id.clone(), Task::playbook_step);
            let has_failed = self.failed_playbook.as_ref() == Some(&runner);
            let goes_on = match decision {
                Decision::Skip(reason) => self.skip(planned, reason, &heading),
                _ if has_failed => self.skip(planned, SkipReason::TaskFailed, &heading),
                Decision::Run(_) | Decision::RebootLoop => {
                    let playbook =
                        task.and_then(|_| steps[at..].iter().find(|it| it.step.id == runner));
                    let watchers = planned.watchers.iter().map(|&at| steps[at].step.id.as_str());
                    self.run(planned, playbook, &watchers.collect::<Vec<_>>(), &heading)
                }
            };
            if matches!(decision, Decision::Run(_)) && RebootRequest::under_way().is_some() {
                return Some(Reboot::During(id.clone()));
            } else if !goes_on {
                return None;
            } else if self.pending_reboot.is_for(id) {
                reboot = Some(Reboot::For(id.clone()));
                self.waits_for_reboot = self.must_wait(&steps[at + 1..]);
                if self.waits_for_reboot {
                    break;
                }
            }
        }
        reboot
    }

    /// The planned decision, in the light of what the steps so far have changed.
    fn decision(&self, planned: &PlannedStep) -> Decision {
        let Step { id, action, .. } = planned.step;
        let is_idle =
            || matches!(self.services.look(id, |it| kinds::check(action, it)), Ok(Check::InPlace));
        match planned.decision {
            Decision::Run(RunReason::Handler) if is_idle() => Decision::Skip(SkipReason::Unchanged),
            decision if decision.is_finished() && self.applied.state().is_due(id) => {
                Decision::Run(RunReason::Affected)
            }
            decision => decision,
        }
    }

    /// Whether the steps after one that needs a reboot are left for after it. A repair only puts
    /// back what was there, so it goes on.
    fn must_wait(&self, later: &[PlannedStep]) -> bool {
        match self.services.purpose {
            Purpose::Boot => true,
            Purpose::Repair => false,
            Purpose::Update | Purpose::Rollback => {
                later.iter().any(|it| self.decision(it).has_work())
            }
        }
    }

    /// Returns that the run goes on.
    fn skip(&mut self, planned: &PlannedStep<'a>, reason: SkipReason, heading: &str) -> bool {
        let step = planned.step;
        let report = if reason == SkipReason::NotSelected {
            self.earlier.remove(&step.id)
        } else {
            if !self.services.purpose.is_live() {
                console::say(format!("{heading}: skipped, {reason}"));
            }
            let (id, start_ms, detail) = (
                step.id.clone(),
                self.recorder.elapsed_ms(),
                with_line(step, Some(reason.to_string())),
            );
            Some(StepReport { id, outcome: Outcome::Skipped, start_ms, duration_ms: 0, detail })
        };
        report.into_iter().for_each(|report| self.recorder.note(&Event::StepEnded(report)));
        match reason {
            SkipReason::Done { rebooted } | SkipReason::Baked { rebooted } => {
                self.note_baked(planned, rebooted);
                self.attempts.note_bare_name(step, false);
            }
            SkipReason::NotSelected | SkipReason::Unchanged => {
                let last = self
                    .applied
                    .state()
                    .step(&step.id)
                    .filter(|last| last.fingerprint == planned.fingerprint);
                if let Some(rebooted) = last.map(|last| last.rebooted) {
                    self.note_baked(planned, rebooted);
                }
                self.attempts.note_bare_name(step, false);
            }
            SkipReason::OtherSystem
            | SkipReason::NotInImages
            | SkipReason::SecretInImage
            | SkipReason::TaskFailed => {}
        }
        if let Some(Ok(value)) = planner::lasting_secret(step).map(|path| fs::read(path.as_str())) {
            mask::hide(&value);
        }
        true
    }

    /// Returns whether the run goes on. `playbook` is the step that a task belongs to.
    fn run(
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
        let is_tree = matches!(step.action.work(), Action::Tree(_) | Action::PackedTree(_));
        let runs_programs =
            !is_tree && !matches!(step.action.work(), Action::File(_) | Action::Absent(_));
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

    fn note_baked(&mut self, planned: &PlannedStep, rebooted: bool) {
        let PlannedStep { step, fingerprint, .. } = *planned;
        if self.services.stage == BundleStage::Image
            && (step.is_runner() || planner::runs_once(step))
        {
            self.baked.push((
                step.id.clone(),
                Baked { fingerprint, rebooted, run: Some(self.services.name.clone()) },
            ));
        }
    }
}

/// What is said about a task starts with its line, which is how `status` and `blame` know that.
fn with_line(step: &Step, detail: Option<String>) -> Option<String> {
    let Some(Task { line, .. }) = step.action.task() else { return detail };
    Some(detail.map_or(format!("line {line}"), |detail| format!("line {line}: {detail}")))
}
