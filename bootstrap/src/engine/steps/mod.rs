//! Takes the planned steps in turn, and skips or runs each.

mod running;

use std::collections::HashMap;
use std::fs;

use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{BundleStage, Step, Task};
use bootpack_runners::kinds::{self, Check};

use super::attempts::Attempts;
use super::reboot::{PendingReboot, Reboot, RebootRequest};
use super::relocation::HeldFiles;
use super::services::Services;
use crate::applied::{Baked, StateFile};
use crate::failure::Failure;
use crate::journal::{Event, Recorder};
use crate::planner::{self, Decision, PlannedStep, RunReason, SkipReason};
use crate::purpose::Purpose;
use crate::{console, mask};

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
