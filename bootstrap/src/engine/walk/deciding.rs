//! The walk itself, and what it decides at each step's turn.

use anyhow::Result;
use bootpack_bundle::{Digest, OnFailure, Step};
use bootpack_runners::effects::Reach;
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{Check, Look, kinds};

use super::setting_out::Walk;
use super::survey::Survey;
use crate::deadline::Deadline;
use crate::planner::{Decision, RunReason, SkipReason};
use crate::purpose::Purpose;

const UNCHANGED: Decision = Decision::Skip(SkipReason::Unchanged);
/// A repair leaves such a step to an update, since what it relies on may be missing.
const NOT_APPLIED: Decision = Decision::Skip(SkipReason::NotSelected);

pub struct Verdict {
    pub decision: Decision,
    /// What a look at the machine has found, if the decision needed one.
    pub look: Option<Result<Look>>,
}

/// What a walk does with its decisions.
pub trait Walker {
    /// Takes back what the bundle no longer claims, as far as that can be reached now.
    fn undo(&mut self, is_first: bool) -> Result<()>;

    /// Returns whether the walk goes on.
    fn take(&mut self, at: usize, verdict: Verdict) -> Result<bool>;
}

impl Walk<'_> {
    pub(super) fn take_all(&self, walker: &mut dyn Walker) -> Result<()> {
        walker.undo(true)?;
        let mut is_blocked = false;
        for (at, planned) in self.plan.iter().enumerate() {
            let mut verdict = self.decide(at)?;
            if self.purpose() == Purpose::Repair {
                let is_in_doubt = is_blocked || self.claims.borrow_mut().is_out_of_reach(at);
                is_blocked |= verdict.decision == NOT_APPLIED
                    && planned.step.policy.on_failure == OnFailure::Stop;
                if is_in_doubt && verdict.decision.has_work() {
                    verdict.decision = NOT_APPLIED;
                }
            }
            if !walker.take(at, verdict)? {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn decide(&self, at: usize) -> Result<Verdict> {
        let planned = self.plan[at].decision;
        let is_live = self.purpose().is_live();
        let is_notified = self.effects(at).awaits.as_ref().map(|debt| self.state.has(debt));
        let decision = match (planned, is_notified) {
            (Decision::Skip(_), _) if !planned.is_finished() => planned,
            (_, Some(true)) => Decision::Run(RunReason::Handler),
            (Decision::Run(_), Some(false)) if is_live => UNCHANGED,
            (Decision::Skip(_) | Decision::Run(RunReason::Repeats), None) if self.is_owed(at) => {
                Decision::Run(RunReason::Affected)
            }
            (Decision::Run(RunReason::Repeats), _) if is_live => return self.decide_by_machine(at),
            (Decision::Run(_) | Decision::RebootLoop, _) if self.purpose() == Purpose::Repair => {
                NOT_APPLIED
            }
            _ => planned,
        };
        Ok(Verdict { decision, look: None })
    }

    pub(super) fn look_at(&self, at: usize) -> Result<Result<Look>> {
        let look = self.quietly(at, |context| kinds::look(self.plan[at].step, context));
        Deadline::NONE.check()?;
        Ok(look)
    }

    /// Identifies how the machine differs, if it does.
    pub(super) fn difference(look: &Result<Look>) -> Option<Digest> {
        match look {
            Ok(Look { check: Check::Differs(how), .. }) => Some(Digest::of(how)),
            Ok(_) => None,
            Err(error) => Some(Digest::of(format!("{error:#}"))),
        }
    }

    /// For a step that has succeeded before in this version, on a machine that is in use.
    fn decide_by_machine(&self, at: usize) -> Result<Verdict> {
        let id = &self.plan[at].step.id;
        let is_repair = self.purpose() == Purpose::Repair;
        if self.trees_at_rest.borrow().contains(&at) {
            self.claims.borrow_mut().confirm_unseen(at);
            return Ok(Verdict { decision: UNCHANGED, look: None });
        }
        let mut look = self.look_at(at)?;
        let is_overruled = Self::difference(&look)
            .is_some_and(|how| self.state.applied().overruled(id) == Some(how))
            && !self.has_other_sequel(at);
        let lacks_input =
            || self.effects(at).reads.iter().any(|path| self.claims.borrow().is_covered(path));
        let is_in_place = look.as_ref().is_ok_and(|look| look.check == Check::InPlace);
        let is_nesting = self.is_in_place_inside(at) || self.has_work_inside(at);
        if is_overruled || !is_in_place && !is_nesting && lacks_input() {
            look =
                Ok(Check::AlwaysActs("a run that succeeds does not leave the machine this way")
                    .into());
        }
        let has_own_file = self.effects(at).has_own_file();
        let decision = match look.as_ref().map(|look| &look.check) {
            _ if self.has_work_inside(at) => Decision::Run(RunReason::Differs),
            Ok(Check::InPlace) => UNCHANGED,
            Ok(Check::AlwaysActs(_)) => self.decide_for_script(at),
            Ok(Check::Differs(_)) if has_own_file => match self.decide_for_script(at) {
                UNCHANGED => Decision::Run(RunReason::OwnFile),
                decision => decision,
            },
            Ok(Check::Differs(_)) if !is_repair || self.effects(at).reach != Reach::Code => {
                Decision::Run(RunReason::Differs)
            }
            _ if is_repair => UNCHANGED,
            Ok(_) => Decision::Run(RunReason::Repeats),
            Err(_) => Decision::Run(RunReason::Differs),
        };
        Ok(Verdict { decision, look: Some(look) })
    }

    /// Whether the step that overruled this one may have changed or gone.
    fn has_other_sequel(&self, at: usize) -> bool {
        let roster = &self.claims.borrow().roster;
        let earlier = self.outset.earlier.iter().flat_map(|manifest| &manifest.steps);
        let mut followers = earlier.skip_while(|step| step.id != self.plan[at].step.id);
        let is_as_before = |step: &Step| {
            roster.position(&step.id).is_some_and(|now| now >= at && !roster.members[now].is_news)
        };
        !followers.all(is_as_before)
    }

    /// For work that the machine cannot tell the need of.
    fn decide_for_script(&self, at: usize) -> Decision {
        let step = self.plan[at].step;
        if self.purpose() == Purpose::Repair && !self.outset.request.runs_all {
            let is_missed = self.state.boot.borrow().has_begun
                && !self.has_run(at)
                && self.effects(at).reach == Reach::Code;
            return if is_missed { NOT_APPLIED } else { UNCHANGED };
        }
        let has_new_secret = || {
            let known = self.state.boot.borrow().ran.get(&step.id).and_then(|ran| ran.secrets);
            known.is_some() && self.digest_of_secrets(at) != known
        };
        if self.state.has(&Debt::Commands(step.owner())) || has_new_secret() {
            Decision::Run(RunReason::Affected)
        } else if !self.has_run(at) {
            Decision::Run(RunReason::Unfinished)
        } else if self.outset.request.runs_all {
            Decision::Run(RunReason::Repeats)
        } else if self.survey_inside(at).is_some_and(Survey::has_checks) {
            Decision::Run(RunReason::Check)
        } else {
            UNCHANGED
        }
    }
}
