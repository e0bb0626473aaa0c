//! The walk that changes the machine, and records how each step went.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{BundleStage, Step, Task};
use bootpack_runners::Supervisor;
use bootpack_runners::claims::Span;
use bootpack_runners::effects::Reach;
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::system::{self, systemd};
use bootpack_runners::undo::Undone;

use super::attempts::Attempts;
use super::deciding::{Verdict, Walker};
use super::setting_out::Walk;
use crate::applied::{Baked, Update};
use crate::engine::reboot::{Reboot, RebootRequest};
use crate::engine::relocation::HeldFiles;
use crate::failure::Failure;
use crate::journal::{Event, Recorder};
use crate::planner::{self, Decision, PlannedStep, RunReason, SkipReason};
use crate::process::StepOutput;
use crate::purpose::Purpose;
use crate::{console, mask};

pub struct Acting<'a> {
    pub(super) walk: &'a Walk<'a>,
    pub(super) recorder: &'a mut Recorder,
    /// The output of what happens outside any step.
    output: &'a mut StepOutput,
    /// How the steps that this run leaves out went earlier in this boot.
    earlier: HashMap<String, StepReport>,
    pub(super) attempts: Attempts<'a>,
    /// The position of the playbook in which a task failed last. Its other tasks are skipped.
    pub(super) failed_playbook: Option<usize>,
    pub(super) spans: Vec<Span>,
    /// The position of the last step that has changed something.
    pub(super) last_change: Option<usize>,
    /// The positions of the steps that have ended without reaching what they want.
    pub(super) gave_up: Vec<usize>,
    pub failures: Vec<Failure>,
    /// For each step that was reached, what was decided.
    pub decisions: Vec<Decision>,
    pub undone: Vec<Undone>,
    pub baked: Vec<(String, Baked)>,
    pub held: HeldFiles,
    pub reboot: Option<Reboot>,
    /// Whether steps were left for after the reboot.
    pub waits_for_reboot: bool,
}

impl<'a> Acting<'a> {
    pub fn new(
        walk: &'a Walk<'a>,
        recorder: &'a mut Recorder,
        output: &'a mut StepOutput,
        earlier: Vec<StepReport>,
    ) -> Self {
        let outermost_run = recorder.run().outermost().clone();
        Self {
            walk,
            recorder,
            output,
            earlier: earlier.into_iter().map(|step| (step.id.clone(), step)).collect(),
            attempts: Attempts::new(walk, outermost_run),
            failed_playbook: None,
            spans: Vec::new(),
            last_change: None,
            gave_up: Vec::new(),
            failures: Vec::new(),
            decisions: Vec::new(),
            undone: Vec::new(),
            baked: Vec::new(),
            held: HeldFiles::new(&walk.outset.services.name),
            reboot: None,
            waits_for_reboot: false,
        }
    }

    pub fn take_all(&mut self) -> Result<()> {
        let walk = self.walk;
        let taken = walk.take_all(self);
        let settled = walk.claims.borrow_mut().settle(&self.spans);
        self.recorder.tolerate(settled);
        self.walk.outside_steps(self.output, system::keep_notes);
        taken
    }

    /// Call this when every step has succeeded.
    pub fn conclude(&mut self) -> Result<()> {
        let walk = self.walk;
        self.note_overruled_steps()?;
        if walk.undoes() {
            self.undo(false)?;
            walk.claims.borrow_mut().leave_outdated();
        }
        Ok(())
    }

    /// Takes back what these steps have written, as if the bundle did not have them.
    pub fn retire(&mut self, is_retired: impl Fn(&str) -> bool) -> Result<()> {
        self.walk.claims.borrow_mut().roster.retire(is_retired);
        self.undo(false)
    }

    /// A later step may undo a step's work, as one that starts a service does for one that stopped
    /// it. Such a difference is no drift, so it is noted.
    fn note_overruled_steps(&mut self) -> Result<()> {
        let walk = self.walk;
        let last_change = self.last_change.max(self.spans.last().map(Span::position));
        for (at, decision) in self.decisions.iter().enumerate() {
            let id = &walk.plan[at].step.id;
            let known = walk.state.applied().overruled(id);
            let may_be_overruled =
                walk.effects(at).reach != Reach::Paths && last_change >= Some(at);
            let is_checked =
                decision.has_work() || *decision == Decision::Skip(SkipReason::Unchanged);
            // A repair does not run a command whose result is missing, and so must not accept that.
            let is_accepted =
                walk.purpose() != Purpose::Repair || walk.effects(at).reach != Reach::Code;
            if is_checked
                && is_accepted
                && !walk.plan[at].step.runs_once()
                && (may_be_overruled || known.is_some() || self.gave_up.contains(&at))
            {
                let found = Walk::difference(&walk.look_at(at)?);
                if found != known {
                    self.recorder.tolerate(walk.state.write(Update::Overruled(id.clone(), found)));
                }
            }
        }
        Ok(())
    }

    /// Whether the steps after one that needs a reboot are left for after it. A repair only puts
    /// back what was there, so it goes on.
    fn must_wait(&self, at: usize) -> bool {
        let has_work = |later| {
            let decision = self.walk.decide(later).map(|verdict| verdict.decision);
            !matches!(decision, Ok(Decision::Skip(_) | Decision::Run(RunReason::Repeats)))
        };
        match self.walk.purpose() {
            Purpose::Boot => true,
            Purpose::Repair => false,
            Purpose::Update | Purpose::Rollback => (at + 1..self.walk.plan.len()).any(has_work),
        }
    }

    fn skip(&mut self, at: usize, reason: SkipReason, heading: &str) {
        let planned = &self.walk.plan[at];
        let step = planned.step;
        let report = if reason == SkipReason::NotSelected {
            self.earlier.remove(&step.id)
        } else {
            if !self.walk.purpose().is_live() {
                console::say(format!("{heading}: skipped, {reason}"));
            }
            Some(StepReport {
                id: step.id.clone(),
                outcome: Outcome::Skipped,
                start_ms: self.recorder.elapsed_ms(),
                duration_ms: 0,
                detail: with_line(step, Some(reason.to_string())),
            })
        };
        report.into_iter().for_each(|report| self.recorder.note(&Event::StepEnded(report)));
        let last = self
            .walk
            .state
            .applied()
            .step(&step.id)
            .filter(|last| last.fingerprint == planned.fingerprint)
            .map(|last| last.rebooted);
        let rebooted = match reason {
            SkipReason::Done { rebooted } | SkipReason::Baked { rebooted } => Some(rebooted),
            SkipReason::NotSelected | SkipReason::Unchanged => last,
            _ => return,
        };
        rebooted.into_iter().for_each(|rebooted| self.note_baked(planned, rebooted));
        self.attempts.note_bare_name(step, false);
        if let Some(Ok(value)) = planner::lasting_secret(step).map(|path| fs::read(path.as_str())) {
            mask::hide(&value);
        }
    }

    pub(super) fn note_baked(&mut self, planned: &PlannedStep, rebooted: bool) {
        let PlannedStep { step, fingerprint, .. } = *planned;
        let services = self.walk.outset.services;
        if services.stage == BundleStage::Image && (step.is_runner() || step.runs_once()) {
            self.baked.push((
                step.id.clone(),
                Baked { fingerprint, rebooted, run: Some(services.name.clone()) },
            ));
        }
    }
}

impl Walker for Acting<'_> {
    fn undo(&mut self, is_first: bool) -> Result<()> {
        let walk = self.walk;
        if !walk.undoes() {
            return Ok(());
        }
        let stays = if is_first { walk.what_stays() } else { Vec::new() };
        let undone = self.walk.outside_steps(self.output, |context| {
            let undone = walk.take_back(context, &mut |_| drop(walk.trees_at_rest.take()))?;
            report(&stays, &undone, walk.purpose(), context.supervisor);
            if is_first {
                // An option's repositories outlast the option, and so can clash with others on any boot.
                let repaired = system::repair_package_sources(context.machine, context.supervisor);
                repaired
                    .err()
                    .into_iter()
                    .for_each(|error| context.supervisor.warn(&format!("{error:#}")));
            }
            if !undone.is_empty() || !walk.state.restarts().is_empty() {
                walk.trees_at_rest.take();
            }
            if is_first || !undone.is_empty() {
                let units = walk.restarts_after_undo();
                systemd::restart_if_running(
                    context,
                    &Vec::from_iter(units.iter().map(String::as_str)),
                )?;
            }
            anyhow::Ok(undone)
        })?;
        self.undone.extend(stays.into_iter().chain(undone));
        if is_first {
            match walk.forget_gone_steps() {
                Ok(ids) => {
                    ids.into_iter().for_each(|id| self.recorder.note(&Event::Forgotten { id }))
                }
                Err(error) => self.recorder.tolerate(Err(error)),
            }
        }
        Ok(())
    }

    fn take(&mut self, at: usize, verdict: Verdict) -> Result<bool> {
        let walk = self.walk;
        let step = walk.plan[at].step;
        let line =
            step.action.task().map(|task| format!(" (line {})", task.line)).unwrap_or_default();
        let heading = format!("[{}/{}] {}{line}", at + 1, walk.plan.len(), step.id);
        let owner = walk.claims.borrow().roster.position(&step.owner()).unwrap_or(at);
        let has_failed = self.failed_playbook == Some(owner);
        let decision = if has_failed && verdict.decision.has_work() {
            Decision::Skip(SkipReason::TaskFailed)
        } else {
            verdict.decision
        };
        self.decisions.push(decision);
        let mut goes_on = true;
        match decision {
            Decision::Skip(reason) => self.skip(at, reason, &heading),
            _ => {
                walk.trees_at_rest.take();
                goes_on = self.run(at, owner, decision, &heading);
            }
        }
        if decision.has_work() && RebootRequest::under_way().is_some() {
            self.reboot = Some(Reboot::During(step.id.clone()));
            return Ok(false);
        } else if !goes_on {
            self.reboot = None;
            return Ok(false);
        }
        // A repair runs none of a playbook's commands.
        let has_run_commands =
            if step.is_compiled { walk.purpose() != Purpose::Repair } else { decision.has_work() };
        if has_run_commands && !has_failed {
            self.recorder.tolerate(walk.state.pay(&Debt::Commands(step.id.clone())));
        }
        // The step may have mounted a filesystem that holds something to take back.
        if decision.has_work()
            && walk.effects(at).reach != Reach::Paths
            && walk.claims.borrow_mut().has_come_within_reach()
        {
            self.undo(false)?;
        }
        if walk.state.has(&Debt::Reboot(step.id.clone())) {
            self.reboot = Some(Reboot::For(step.id.clone()));
            self.waits_for_reboot = self.must_wait(at);
        }
        Ok(!self.waits_for_reboot)
    }
}

fn report(stays: &[Undone], undone: &[Undone], purpose: Purpose, supervisor: &dyn Supervisor) {
    for Undone::Kept(what) | Undone::Reverted(what) in stays {
        supervisor.log(what);
    }
    for result in undone {
        match result {
            Undone::Reverted(what) if purpose == Purpose::Rollback => supervisor.log(what),
            Undone::Reverted(what) => {
                supervisor.log(&format!("{what}, since the bundle no longer has it"))
            }
            Undone::Kept(what) => supervisor.warn(what),
        }
    }
}

/// What is said about a task starts with its line, which is how `status` and `blame` know that.
pub(super) fn with_line(step: &Step, detail: Option<String>) -> Option<String> {
    let Some(Task { line, .. }) = step.action.task() else { return detail };
    Some(detail.map_or(format!("line {line}"), |detail| format!("line {line}: {detail}")))
}
