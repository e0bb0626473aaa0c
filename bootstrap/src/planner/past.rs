//! What follows for one step from what has been applied before.

use bootpack_bundle::{Digest, Step, StepStage};

use super::plan::{Decision, MOST_REBOOTS, RunReason, SkipReason};
use crate::applied::{AppliedState, Baked, Receipt};
use crate::identity::BootId;

/// All that is known to have been applied before.
pub struct Past<'a> {
    pub state: &'a AppliedState,
    pub receipt: &'a Receipt,
}

impl Past<'_> {
    pub(super) fn decide(&self, step: &Step, fingerprint: Digest, boot: &BootId) -> Decision {
        let last = self.state.step(&step.id);
        let same = last.filter(|last| last.fingerprint == fingerprint);
        let baked = self.baked(step).find(|baked| baked.fingerprint == fingerprint);
        let needs_no_repeat = |rebooted: bool| rebooted && !step.is_check() || step.runs_once();
        let is_in_image = |baked: &&Baked| {
            step.policy.stage != StepStage::Boot && needs_no_repeat(baked.rebooted)
        };
        // Files are synced as they are written. What a script did may not have reached the disk.
        let is_data = step.action.script().is_none() && step.action.task().is_none();
        if let Some(same) =
            same.filter(|same| (same.once || is_data) && needs_no_repeat(same.rebooted))
        {
            Decision::Skip(SkipReason::Done { rebooted: same.rebooted })
        } else if let Some(baked) = baked.filter(is_in_image) {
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
        let has_path = step.action.destination().is_some_and(|path| !path.is_temporary());
        let is_data = has_path && step.action.script().is_none();
        let current = &all[if is_data { all.len().saturating_sub(1) } else { 0 }..];
        current.iter().filter(|baked| !self.state.overrides(&step.id, baked.fingerprint))
    }

    pub(super) fn is_replaced_by(&self, step: &Step, fingerprint: Digest) -> bool {
        let done = self.state.step(&step.id).filter(|last| last.once).map(|last| last.fingerprint);
        let mut finished = done.into_iter().chain(self.baked(step).map(|baked| baked.fingerprint));
        finished.any(|earlier| earlier != fingerprint || step.runs_once())
    }
}
