//! What follows for one step from what has been applied before.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bootpack_bundle::{Digest, Step, StepStage};
use bootpack_runners::kinds::UndoRecord;
use bootpack_runners::{RunName, destination};

use super::plan::{Decision, MOST_REBOOTS, RunReason, SkipReason};
use super::policy::{is_handler, runs_once};
use crate::applied::{AppliedState, Baked, Receipt};
use crate::identity::BootId;
use crate::purpose::Purpose;

/// All that is known to have been applied before.
pub struct Past<'a> {
    pub run: &'a RunName,
    pub state: &'a AppliedState,
    pub receipt: &'a Receipt,
    /// The files and units that the ledger holds for this bundle, in the order of their undoing.
    pub ledger: &'a [UndoRecord],
    /// The paths whose originals are kept, each with the steps that have changed it.
    pub written: &'a [(PathBuf, BTreeSet<String>)],
}

impl Past<'_> {
    pub(super) fn decide(
        &self,
        step: &Step,
        fingerprint: Digest,
        boot: &BootId,
        purpose: Purpose,
    ) -> Decision {
        let last = self.state.step(&step.id);
        let same = last.filter(|last| last.fingerprint == fingerprint);
        let baked = self.baked(step).find(|baked| baked.fingerprint == fingerprint);
        let needs_no_repeat = |rebooted: bool| rebooted || runs_once(step);
        let is_finished = !self.state.is_unfinished(&step.id);
        if purpose.is_live() && is_handler(step) {
            Decision::Run(RunReason::Handler)
        } else if let Some(same) =
            same.filter(|same| is_finished && same.once && needs_no_repeat(same.rebooted))
        {
            Decision::Skip(SkipReason::Done { rebooted: same.rebooted })
        } else if let Some(baked) = baked
            .filter(|_| is_finished && step.policy.stage != StepStage::Boot)
            .filter(|baked| needs_no_repeat(baked.rebooted))
        {
            Decision::Skip(SkipReason::Baked { rebooted: baked.rebooted })
        } else if purpose.is_live() && is_finished && same.is_some() {
            Decision::Skip(SkipReason::Unchanged)
        } else if self.state.cut_offs(&step.id, boot) >= MOST_REBOOTS as usize {
            Decision::RebootLoop
        } else if same.is_some() || baked.is_some() {
            Decision::Run(match is_finished {
                true => RunReason::Repeats,
                false if self.state.is_due(&step.id) => RunReason::Affected,
                false => RunReason::Unfinished,
            })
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

    pub(super) fn is_replaced_by(&self, step: &Step, fingerprint: Digest) -> bool {
        let done = self.state.step(&step.id).filter(|last| last.once).map(|last| last.fingerprint);
        let mut finished = done.into_iter().chain(self.baked(step).map(|baked| baked.fingerprint));
        finished.any(|earlier| earlier != fingerprint || runs_once(step))
    }
}
