//! What a walk knows of the bundles whose stubs are its steps, and what it asks of them.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_runners::effects::Effects;
use bootpack_runners::owed::{Debt, Owed};

use super::setting_out::Walk;
use super::survey::Survey;
use crate::applied::{Note, ThisBoot};

impl Walk<'_> {
    /// `None` unless the step is a stub that this walk could look inside.
    pub(super) fn survey_inside(&self, at: usize) -> Option<&Survey> {
        self.nested.get(&self.plan[at].step.id)
    }

    /// Whether the step's nested bundle differs from the machine, or has failed.
    pub(super) fn has_work_inside(&self, at: usize) -> bool {
        self.survey_inside(at).is_some_and(Survey::has_changes)
            || self.failed_inside.contains(&self.plan[at].step.id)
    }

    pub(super) fn is_in_place_inside(&self, at: usize) -> bool {
        self.survey_inside(at).is_some_and(|survey| !survey.has_changes())
    }

    /// The paths of the step's nested bundle, if that has work to do.
    pub(super) fn written_by_nested(&self, at: usize) -> Vec<PathBuf> {
        if self.has_work_inside(at) { self.effects(at).reads.clone() } else { Vec::new() }
    }

    /// Has the chosen steps of a nested bundle run when its stub does. Returns whether there are any.
    pub(super) fn owe_inside(
        &self,
        at: usize,
        is_chosen: &dyn Fn(&Effects) -> bool,
    ) -> Result<bool> {
        let Some(survey) = self.survey_inside(at) else { return Ok(false) };
        let chosen = survey.repeated_steps(is_chosen);
        for (run, id) in &chosen {
            let is_new = self.owed_inside.borrow_mut().insert((run.clone(), id.clone()));
            if is_new && !self.claims.borrow().rules.only_looks {
                // A reboot runs the step anyway, so it is enough that this boot forgets its last run.
                ThisBoot::open(run)?.note(Note::Started(id.clone()));
            }
        }
        Ok(!chosen.is_empty())
    }

    /// Whether a nested bundle runs all its scripts, because it is the same and what its stub
    /// watches has changed, or because a file that one of them had edited was replaced.
    pub(super) fn runs_all_inside(&self, at: usize) -> bool {
        let step = self.plan[at].step;
        let is_watching = self.is_in_place_inside(at) && !step.watched.is_empty();
        is_watching && self.is_called_for(at) || self.state.has(&Debt::Commands(step.id.clone()))
    }
}
