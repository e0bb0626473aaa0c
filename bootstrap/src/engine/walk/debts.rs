//! Which steps a change calls for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_runners::claims::Member;
use bootpack_runners::effects::{Effects, Reach};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{Workspace, disk, kinds};

use super::setting_out::Walk;
use crate::applied::Update;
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
        self.owe_steps(self.watchers(watched))?;
        let mut paths = self.top_paths(at);
        if self.purpose().moves() {
            paths.extend(Vec::from_iter(paths.iter().flat_map(|path| disk::other_names(path))));
        }
        self.owe_users(&paths, at + 1)
    }

    /// Call this for a step that has acted, and could not tell beforehand whether it would.
    pub(super) fn owe_for_action(&self, at: usize) -> Result<()> {
        let planned = &self.plan[at];
        let bare_name = Workspace::bare_name(planned.step).map(PathBuf::from);
        let runs_code = self.effects(at).reach == Reach::Code;
        // To run the same script again, or to write the same temporary file, is no change of its runner.
        self.owe_for_change(at, planned.decision.is_news() || !runs_code && bare_name.is_none())?;
        self.owe_for_rotation(at)?;
        let mut paths =
            Vec::from_iter(bare_name.filter(|_| planned.decision.is_news() || !runs_code));
        paths.extend(self.written_by_nested(at));
        self.owe_users(&paths, at + 1)
    }

    /// A new value of a secret is a change to the runner that takes it. No file may be left that
    /// shows the old value, so the state has its digest, if another runner watches this one.
    fn owe_for_rotation(&self, at: usize) -> Result<()> {
        let id = &self.plan[at].step.id;
        if self.effects(at).secrets.is_empty() {
            return Ok(());
        }
        let watchers = self.watchers(id.clone());
        if watchers.is_empty() {
            return Ok(());
        }
        let digest = self.digest_of_secrets(at);
        let known = self.state.applied().secrets(id);
        let Some(digest) = digest.filter(|digest| known != Some(*digest)) else { return Ok(()) };
        if known.is_some() {
            self.owe_steps(watchers)?;
        }
        self.state.write(Update::Secrets(id.clone(), digest))
    }

    /// Where this version has renamed a handler that is still owed, owes what the same task
    /// notifies now.
    pub(super) fn follow_renamed_handlers(&self) -> Result<()> {
        let members = &self.claims.borrow().roster.members;
        let is_handler = |debt: &&Debt| matches!(debt, Debt::Handler { .. });
        let is_orphan = |debt: &&Debt| {
            let is_awaited = |member: &Member| member.effects.awaits.as_ref() == Some(debt);
            self.state.has(debt) && !members.iter().any(is_awaited)
        };
        let earlier = self.outset.earlier.iter().flat_map(|manifest| &manifest.steps);
        let mut followed = Vec::new();
        for task in earlier.filter(|step| step.owner() != step.id) {
            for old in kinds::effects(task, &self.outset.services.machine).parts {
                for orphan in old.owes.iter().filter(is_handler).filter(is_orphan) {
                    let same = members.iter().flat_map(|member| {
                        let parts = member.effects.parts.iter();
                        parts.filter(|part| member.id == task.id || part.identity == old.identity)
                    });
                    let heirs = same.flat_map(|part| &part.owes).filter(is_handler);
                    let heirs = Vec::from_iter(heirs.cloned());
                    self.state.add(&heirs)?;
                    followed.extend(heirs.first().map(|_| orphan.clone()));
                }
            }
        }
        followed.iter().try_for_each(|debt| self.state.pay(debt))
    }

    /// Owes the steps from `first` on that every boot runs, and that read or name one of the paths.
    /// They may be inside a nested bundle.
    pub(super) fn owe_users(&self, paths: &[impl AsRef<Path>], first: usize) -> Result<()> {
        let names_one = |effects: &Effects| paths.iter().any(|path| effects.names(path.as_ref()));
        let mut users = BTreeSet::new();
        let moves = self.purpose().moves();
        for at in (first..self.plan.len()).filter(|_| self.purpose().is_live()) {
            let effects = self.effects(at);
            // A repair runs no script for this.
            let is_user = self.plan[at].decision == Decision::Run(RunReason::Repeats)
                && effects.follows_changes()
                && (moves || effects.reach != Reach::Code)
                && names_one(&effects);
            if moves && self.owe_inside(at, &names_one)? || is_user {
                users.insert(at);
            }
        }
        self.owe_steps(users)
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
