//! What a walk does about the claims and the steps that the bundle no longer has.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::Step;
use bootpack_runners::claims::Writer;
use bootpack_runners::disk::Held;
use bootpack_runners::effects::{Reach, Setting, Target};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::system::systemd;
use bootpack_runners::undo::{self, Undone};
use bootpack_runners::{RunName, StepContext, kinds};

use super::setting_out::Walk;
use crate::applied::Update;
use crate::engine::recovery;
use crate::planner::{Decision, RunReason, Selection};
use crate::purpose::Purpose;

impl Walk<'_> {
    /// A `rerun` and a repair leave that to the next boot or update.
    pub(super) fn undoes(&self) -> bool {
        self.outset.request.selection == Selection::All && self.purpose() != Purpose::Repair
    }

    /// `on_loss` gets each path before it changes.
    pub(super) fn take_back(
        &self,
        context: &StepContext,
        on_loss: &mut dyn FnMut(&Path),
    ) -> Result<Vec<Undone>> {
        let has_news = self.plan.iter().any(|planned| planned.decision.is_news());
        let mut before_undo = |path: Option<&Path>, writers: &[Writer]| {
            path.into_iter().for_each(&mut *on_loss);
            self.owe_users(path.as_slice(), 0)?;
            let mut owed = BTreeSet::new();
            writers.iter().try_for_each(|writer| self.owe_for_loss(writer, &mut owed))?;
            self.owe_steps(owed)
        };
        undo::take_back(context, has_news, &mut before_undo)
    }

    /// The units that need a restart after an undo, except those that a step will restart.
    pub(super) fn restarts_after_undo(&self) -> Vec<String> {
        let claims = self.claims.borrow();
        let options = claims
            .roster
            .members
            .iter()
            .filter(|member| !member.id.starts_with(Step::RUNNER_PREFIX));
        let kept = options.flat_map(|member| member.effects.writes()).filter_map(|write| {
            match &write.target {
                Target::Setting(Setting::UnitStart, name) => Some(name.as_str()),
                _ => None,
            }
        });
        let kept = Vec::from_iter(kept);
        self.state
            .restarts()
            .into_iter()
            .filter(|unit| !systemd::restarts_with(unit, &kept))
            .collect()
    }

    /// Says what stays of the steps that only the earlier version of the bundle has.
    pub(super) fn what_stays(&self) -> Vec<Undone> {
        let claims = self.claims.borrow();
        let takes_back_files = claims.rules.takes_back_runners();
        let written: BTreeSet<_> = claims
            .roster
            .members
            .iter()
            .flat_map(|member| member.effects.written_paths())
            .collect();
        let earlier = self.outset.earlier.iter().flat_map(|manifest| &manifest.steps);
        // The step at which that version stopped may have done a part of its work.
        let machine = &self.outset.services.machine;
        let unfinished = earlier.clone().find(|step| {
            step.when.holds(machine.os_family(), machine.arch)
                && self.state.applied().step(&step.id).is_none()
        });
        let is_gone = |step: &&Step| {
            let is_left_to_ansible = |at: usize| !self.plan[at].step.is_compiled;
            let has_begun = self.state.applied().step(&step.id).is_some()
                || unfinished.is_some_and(|unfinished| unfinished.id == step.id);
            has_begun
                && claims.roster.position(&step.id).is_none()
                && !claims.roster.position(&step.owner()).is_some_and(is_left_to_ansible)
        };
        let mut results = Vec::new();
        for step in earlier.filter(is_gone) {
            let effects = kinds::effects(step, &self.outset.services.machine);
            let first = effects.writes().next().filter(|write| {
                write.held != Held::Absent && step.is_runner() && !takes_back_files
            });
            let path =
                first.and_then(|write| write.as_path()).filter(|path| !written.contains(path));
            let why = if step.is_runner() {
                "its runner is gone".to_owned()
            } else {
                format!("the option of {} is no longer set", step.id)
            };
            let things =
                effects.stays.iter().cloned().chain(path.map(|path| path.display().to_string()));
            results
                .extend(things.map(|what| Undone::Kept(format!("{what} stays, although {why}"))));
        }
        results.extend(self.what_stays_of_changed_steps());
        results
    }

    /// An earlier version of a task does not take away the group or the package that a later one added.
    fn what_stays_of_changed_steps(&self) -> Vec<Undone> {
        let is_changed = |step: &&Step| {
            let position = self.claims.borrow().roster.position(&step.id);
            position.is_some_and(|at| self.plan[at].decision == Decision::Run(RunReason::Changed))
        };
        let later = self.outset.earlier.filter(|_| self.purpose() == Purpose::Rollback);
        let mut results = Vec::new();
        for step in later.iter().flat_map(|manifest| &manifest.steps).filter(is_changed) {
            let effects = kinds::effects(step, &self.outset.services.machine);
            // Claims are taken back, and the result names scripts by itself.
            if effects.writes().next().is_none() && effects.reach != Reach::Code {
                results.extend(effects.stays.iter().map(|what| {
                    Undone::Kept(format!(
                        "{what} stays, unless this version of {} sets it too",
                        step.id
                    ))
                }));
            }
        }
        results
    }

    /// Forgets the steps that are gone, so that they run when they come back. A finished `once`
    /// step stays finished. Returns their ids.
    pub(super) fn forget_gone_steps(&self) -> Result<Vec<String>> {
        let roster = &self.claims.borrow().roster;
        let applied = self.state.applied();
        let gone = applied.steps().filter(|(id, last)| !last.once && roster.position(id).is_none());
        let gone = Vec::from_iter(gone.map(|(id, _)| id.to_owned()));
        drop(applied);
        for id in &gone {
            self.state.write(Update::Forgotten(id.clone()))?;
            // The task of a finished playbook runs again only for its debt.
            let mut playbooks = id.match_indices('#').map(|(end, _)| &id[..end]);
            let is_finished =
                |id: &str| self.state.applied().step(id).is_some_and(|last| last.once);
            if !playbooks.any(is_finished) {
                self.state.pay(&Debt::Step(id.clone()))?;
            }
        }
        Ok(gone)
    }

    fn owe_for_loss(&self, writer: &Writer, owed: &mut BTreeSet<usize>) -> Result<()> {
        if writer.run != self.outset.services.name {
            // The enclosing bundle checks its own steps at their turn.
            let parent = self.outset.request.lineage.parent.as_ref();
            let is_owed = !writer.runs_code && parent.is_none_or(|it| it.run != writer.run);
            return if is_owed { self.owe_in(&writer.run, &writer.step) } else { Ok(()) };
        }
        self.state.add(&writer.owes)?;
        let position = self.claims.borrow().roster.position(&writer.step);
        match position {
            Some(at) if !self.plan[at].decision.is_finished() => _ = owed.insert(at),
            // If a `once` step comes back, its files have to be written again. A script would not be safe to repeat.
            None if !writer.runs_code && !writer.step.is_empty() => {
                self.state.add(&[Debt::Step(writer.step.clone())])?
            }
            _ => {}
        }
        Ok(())
    }

    /// The same for a step of a nested bundle that is gone.
    fn owe_in(&self, run: &RunName, step: &str) -> Result<()> {
        if self.claims.borrow().rules.only_looks {
            return Ok(());
        }
        recovery::owe_in(run, self.state.applied().instance().clone(), Debt::Step(step.to_owned()))
    }
}
