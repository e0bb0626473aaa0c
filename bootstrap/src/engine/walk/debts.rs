//! Which steps a change calls for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_runners::effects::Reach;
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{Workspace, disk};

use super::setting_out::Walk;
use crate::planner::{Decision, RunReason, SkipReason};

impl Walk<'_> {
    /// Call this before the step changes something. `is_news` is false if it only puts back what the
    /// run found.
    pub(super) fn owe_for_change(&self, at: usize, is_news: bool) -> Result<()> {
        let step = self.plan[at].step;
        let is_task = step.owner() != step.id;
        if is_task && self.purpose().moves() {
            self.state.add(&[Debt::Commands(step.owner())])?;
        }
        if !is_news {
            return Ok(());
        }
        // At a boot, a task's change is no change of its playbook, as when Ansible runs that.
        let watched =
            if is_task && !self.purpose().is_live() { step.id.clone() } else { step.owner() };
        let mut owed = self.watchers(watched);
        let mut paths = self.top_paths(at);
        if self.purpose().moves() {
            paths.extend(Vec::from_iter(paths.iter().flat_map(|path| disk::other_names(path))));
        }
        owed.extend(self.users_of(&paths, at + 1));
        self.owe_steps(owed)
    }

    /// Call this for a step that has acted, and could not tell beforehand whether it would.
    pub(super) fn owe_for_action(&self, at: usize) -> Result<()> {
        let planned = &self.plan[at];
        let bare_name = Workspace::bare_name(planned.step).map(PathBuf::from);
        let runs_code = self.effects(at).reach == Reach::Code;
        // To run the same script again, or to write the same temporary file, is no change of its runner.
        self.owe_for_change(at, planned.decision.is_news() || !runs_code && bare_name.is_none())?;
        let mut paths =
            Vec::from_iter(bare_name.filter(|_| planned.decision.is_news() || !runs_code));
        paths.extend(self.written_by_nested(at));
        self.owe_steps(self.users_of(&paths, at + 1))
    }

    /// The paths of the step's nested bundle, if that has work to do.
    pub(super) fn written_by_nested(&self, at: usize) -> Vec<PathBuf> {
        let has_work = self.nested_with_work.contains(&self.plan[at].step.id);
        if has_work { self.effects(at).reads.clone() } else { Vec::new() }
    }

    /// The steps from `first` on that every boot runs, and that read or name one of the paths.
    pub(super) fn users_of(&self, paths: &[impl AsRef<Path>], first: usize) -> BTreeSet<usize> {
        let uses = |at: &usize| {
            let effects = self.effects(*at);
            self.plan[*at].decision == Decision::Run(RunReason::Repeats)
                && effects.follows_changes()
                && paths.iter().any(|path| effects.names(path.as_ref()))
        };
        (first..self.plan.len()).filter(|_| self.purpose().moves()).filter(uses).collect()
    }

    pub(super) fn owe_steps(&self, positions: BTreeSet<usize>) -> Result<()> {
        let is_skippable = |at: &usize| match self.plan[*at].decision {
            Decision::Run(RunReason::Repeats) => self.purpose().is_live(),
            // A `rerun` does not run it, and leaves it for the next boot, update or repair.
            Decision::Skip(SkipReason::NotSelected) => true,
            decision => decision.is_finished(),
        };
        let mut debts = Vec::new();
        for at in positions.into_iter().filter(is_skippable) {
            debts.push(Debt::Step(self.plan[at].step.id.clone()));
            self.claims.borrow_mut().roster.members[at].is_finished &=
                !self.plan[at].decision.is_finished();
        }
        self.state.add(&debts)
    }

    /// The steps that watch this one, with their tasks, and those that watch them.
    fn watchers(&self, id: String) -> BTreeSet<usize> {
        let steps = self.plan.iter().map(|planned| planned.step);
        let mut watched = vec![&id];
        let mut found = BTreeSet::new();
        // A step watches only earlier ones.
        for (at, step) in steps.enumerate().filter(|(_, step)| !step.watched.is_empty()) {
            if watched.iter().any(|id| step.watched.contains_key(*id)) {
                watched.push(&step.id);
                let own =
                    (0..=at).rev().take_while(|task| self.plan[*task].step.owner() == step.id);
                found.extend(own.filter(|task| self.effects(*task).awaits.is_none()));
            }
        }
        found
    }

    /// What the step writes, without the paths that lie inside others.
    pub(super) fn top_paths(&self, at: usize) -> Vec<PathBuf> {
        let mut paths = Vec::<PathBuf>::new();
        for path in self.effects(at).written_paths() {
            if paths.last().is_none_or(|last| !path.starts_with(last)) {
                paths.push(path.to_owned());
            }
        }
        paths
    }
}
