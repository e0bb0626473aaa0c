//! Decides what a run does with each step, and why. Nothing here looks at the machine or changes it.

mod policy;

use std::collections::HashSet;
use std::fmt;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Arch, BundleStage, Digest, OsFamily, Step, StepStage};
use bootpack_runners::codes::NO_SUCH_STEP;
use bootpack_runners::kinds::{self, UndoRecord};
use bootpack_runners::{RunName, destination};
pub use policy::{lasting_secret, may_need, prunes, runs_once};

use crate::applied::{AppliedState, Baked, Receipt};
use crate::identity::BootId;

/// How often in a row one step may take the machine down.
pub const MOST_REBOOTS: u32 = 3;

/// What the run is for: a boot or a bake, of the whole bundle or of some steps again.
pub struct Intent {
    pub stage: BundleStage,
    pub selection: Selection,
}

/// A step that is named here runs even if it is finished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    All,
    Only(String),
    From(String),
}

pub struct MachineFacts {
    pub os_family: Option<OsFamily>,
    pub arch: Arch,
    pub boot: BootId,
}

/// All that is known to have been applied before.
pub struct Past<'a> {
    pub run: &'a RunName,
    pub state: &'a AppliedState,
    pub receipt: &'a Receipt,
    /// The files and units that the ledger holds for this bundle, in the order of their undoing.
    pub ledger: &'a [UndoRecord],
}

/// The undoing comes before the first step.
pub struct Plan<'a> {
    pub undo: Vec<Undo>,
    pub steps: Vec<PlannedStep<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Undo {
    /// No option of the bundle sets this file or unit any more.
    Unset(UndoRecord),
    /// The bundle no longer has this step. If it comes back, it runs again.
    Removed { id: String, records: Vec<UndoRecord> },
}

pub struct PlannedStep<'a> {
    pub step: &'a Step,
    pub fingerprint: Digest,
    pub decision: Decision,
    /// Some version of the step counts as finished, and must stop counting before this one starts.
    pub replaces_finished: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Run(RunReason),
    Skip(SkipReason),
    /// It seems to reboot the machine itself, at every boot, so it fails without running.
    RebootLoop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunReason {
    /// No version of it has been applied here, or the last attempt did not finish.
    New,
    /// Another version of it was applied last.
    Changed,
    /// This version was applied last, but not as a `once` step.
    Repeats,
    Named,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SkipReason {
    Done {
        rebooted: bool,
    },
    Baked {
        rebooted: bool,
    },
    OtherSystem,
    NotInImages,
    SecretInImage,
    NotSelected,
    /// The engine finds this while it runs, for a playbook with `on_failure: continue`.
    TaskFailed,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done { .. } => "done before",
            Self::Baked { .. } => "baked into the image",
            Self::OtherSystem => "not for this operating system or architecture",
            Self::NotInImages => "not part of an image",
            Self::SecretInImage => "a secret is not written into an image",
            Self::NotSelected => "not asked for",
            Self::TaskFailed => "an earlier task of the playbook failed",
        })
    }
}

pub fn plan<'a>(
    steps: &'a [Step],
    past: &Past,
    machine: &MachineFacts,
    intent: &Intent,
) -> Result<Plan<'a>> {
    let find = |id: &String| {
        let position = steps.iter().position(|step| step.id == *id);
        position.with_code(NO_SUCH_STEP, || format!("the bundle has no step {id}"))
    };
    let (named, selected) = match &intent.selection {
        Selection::All => (None, 0..steps.len()),
        Selection::Only(id) => find(id).map(|at| (Some(at), start_of(steps, at)..at + 1))?,
        Selection::From(id) => find(id).map(|at| (Some(at), start_of(steps, at)..steps.len()))?,
    };
    let plan_step = |(at, step): (usize, &'a Step)| {
        let fingerprint = step.fingerprint();
        let decision = match reason_to_leave_out(step, machine, intent.stage) {
            Some(reason) => Decision::Skip(reason),
            None if named == Some(at) => Decision::Run(RunReason::Named),
            None if !selected.contains(&at) => Decision::Skip(SkipReason::NotSelected),
            None => past.decide(step, fingerprint, &machine.boot),
        };
        PlannedStep {
            step,
            fingerprint,
            decision,
            replaces_finished: past.is_replaced_by(step, fingerprint),
        }
    };
    let mut steps: Vec<_> = steps.iter().enumerate().map(plan_step).collect();
    follow_playbooks(&mut steps);
    let undo = if intent.selection == Selection::All { past.to_undo(&steps) } else { Vec::new() };
    Ok(Plan { undo, steps })
}

/// The tasks of a playbook that is finished are skipped with it.
fn follow_playbooks(steps: &mut [PlannedStep]) {
    let mut playbook = None;
    for planned in steps.iter_mut().rev() {
        if planned.step.action.task().is_none() {
            playbook = Some(planned.decision);
        } else if let Some(Decision::Skip(reason)) = playbook
            && matches!(reason, SkipReason::Done { .. } | SkipReason::Baked { .. })
            && !matches!(planned.decision, Decision::Run(RunReason::Named) | Decision::Skip(_))
        {
            planned.decision = Decision::Skip(match reason {
                SkipReason::Baked { .. } => SkipReason::Baked { rebooted: false },
                _ => SkipReason::Done { rebooted: false },
            });
        }
    }
}

/// Where the work of the step at `at` starts: for a compiled playbook, at its first task.
fn start_of(steps: &[Step], at: usize) -> usize {
    let is_its_task =
        |step: &&Step| step.action.task().is_some_and(|it| it.playbook_step() == steps[at].id);
    at - steps[..at].iter().rev().take_while(is_its_task).count()
}

fn reason_to_leave_out(
    step: &Step,
    machine: &MachineFacts,
    stage: BundleStage,
) -> Option<SkipReason> {
    if !step.when.holds(machine.os_family, machine.arch) {
        Some(SkipReason::OtherSystem)
    } else if stage == BundleStage::Image && step.policy.stage == StepStage::Boot {
        Some(SkipReason::NotInImages)
    } else if stage == BundleStage::Image && lasting_secret(step).is_some() {
        Some(SkipReason::SecretInImage)
    } else {
        None
    }
}

impl Past<'_> {
    fn decide(&self, step: &Step, fingerprint: Digest, boot: &BootId) -> Decision {
        let last = self.state.step(&step.id);
        let same = last.filter(|last| last.fingerprint == fingerprint);
        let baked = self.baked(step).find(|baked| baked.fingerprint == fingerprint);
        let needs_no_repeat = |rebooted: bool| rebooted || runs_once(step);
        if let Some(same) = same.filter(|same| same.once && needs_no_repeat(same.rebooted)) {
            Decision::Skip(SkipReason::Done { rebooted: same.rebooted })
        } else if let Some(baked) = baked
            .filter(|baked| step.policy.stage != StepStage::Boot && needs_no_repeat(baked.rebooted))
        {
            Decision::Skip(SkipReason::Baked { rebooted: baked.rebooted })
        } else if self.state.cut_offs(&step.id, boot) >= MOST_REBOOTS as usize {
            Decision::RebootLoop
        } else if same.is_some() || baked.is_some() {
            Decision::Run(RunReason::Repeats)
        } else if last.is_some() || self.baked(step).next().is_some() {
            Decision::Run(RunReason::Changed)
        } else {
            Decision::Run(RunReason::New)
        }
    }

    /// The versions of the step in the image that nothing has replaced since.
    fn baked(&self, step: &Step) -> impl Iterator<Item = &Baked> {
        let all = self.receipt.baked(&step.id);
        // A path holds what was written to it last, whichever bundle wrote that.
        let is_data = destination(step).is_some_and(|path| !path.is_temporary())
            && step.action.script().is_none();
        let current = &all[if is_data { all.len().saturating_sub(1) } else { 0 }..];
        current.iter().filter(|baked| !self.state.overrides(&step.id, baked.fingerprint))
    }

    fn is_replaced_by(&self, step: &Step, fingerprint: Digest) -> bool {
        let done = self.state.step(&step.id).filter(|last| last.once).map(|last| last.fingerprint);
        let mut finished = done.into_iter().chain(self.baked(step).map(|baked| baked.fingerprint));
        finished.any(|earlier| earlier != fingerprint || runs_once(step))
    }

    fn to_undo(&self, planned: &[PlannedStep]) -> Vec<Undo> {
        let is_for_this_system =
            |it: &&PlannedStep| it.decision != Decision::Skip(SkipReason::OtherSystem);
        let options = planned.iter().filter(is_for_this_system).filter(|it| !it.step.is_runner());
        let wanted: Vec<_> = options.flat_map(|it| kinds::undo_records(&it.step.action)).collect();
        let unset = self.ledger.iter().filter(|record| !wanted.contains(record));

        // A `once` runner that is merely left out stays finished. When another runner is new or
        // changed, that one may be its successor under another name, and overwrite its work. A
        // step that rebooted always stays finished, so that two stubs cannot reboot in turn.
        let is_novel = |it: &PlannedStep| {
            matches!(it.decision, Decision::Run(RunReason::New | RunReason::Changed))
        };
        let has_successor = planned.iter().any(|it| it.step.is_runner() && is_novel(it));
        let present: HashSet<_> = planned.iter().map(|it| it.step.id.as_str()).collect();
        let applied =
            self.state.steps().map(|(id, last)| (id, last.once, last.rebooted, &last.undo[..]));
        let baked = (self.receipt.baked_by(self.run))
            .filter(|(id, baked)| {
                self.state.step(id).is_none() && !self.state.overrides(id, baked.fingerprint)
            })
            .map(|(id, baked)| (id, true, baked.rebooted, &[][..]));
        let removed = (applied.chain(baked))
            .filter(|&(id, once, rebooted, _)| {
                !present.contains(id) && !rebooted && (!once || has_successor)
            })
            .map(|(id, _, _, records)| {
                let is_left = |record: &&UndoRecord| {
                    !wanted.contains(record) && !self.ledger.contains(record)
                };
                Undo::Removed {
                    id: id.to_owned(),
                    records: records.iter().filter(is_left).cloned().collect(),
                }
            });
        unset.cloned().map(Undo::Unset).chain(removed).collect()
    }
}

#[cfg(test)]
mod tests;
