//! The walk that changes nothing. It works out what the real one would do, in a copy of the state.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Blob;
use bootpack_runners::disk::Held;
use bootpack_runners::effects::{Effects, How, Named, Reach};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::undo::Undone;
use bootpack_runners::{Check, Look, Workspace};

use super::deciding::{Verdict, Walker};
use super::setting_out::{Outset, Walk};
use super::survey::{Goal, Nested, StepSurvey, Survey};
use super::{diffs, fetch_ahead};
use crate::applied::RunState;
use crate::mask;
use crate::planner::{Decision, RunReason, SkipReason};
use crate::process::StepOutput;

struct Looking<'a> {
    walk: &'a Walk<'a>,
    goal: Goal,
    steps: Vec<StepSurvey>,
    undone: Vec<Undone>,
    /// For a nested bundle, the paths that it would take back.
    taken_back: Vec<PathBuf>,
    /// The paths that the run would have changed by now.
    touched: HashSet<PathBuf>,
    /// The paths whose mode or owner it would have set by now, which says nothing of what they hold.
    given_rights: HashSet<PathBuf>,
    /// The positions of the scripts and commands that it would have run by now.
    scripts: Vec<usize>,
    /// For each step that has looked into a packed tree and trusts the result, the blobs that it needs.
    tree_blobs: Vec<Option<Vec<Blob>>>,
    trees_at_rest: HashSet<usize>,
}

/// `copy_of_state` gives a state that changes only in memory.
pub fn look(
    outset: Outset,
    copy_of_state: &dyn Fn() -> Result<RunState>,
    mut nested: Nested,
    goal: Goal,
) -> Result<Survey> {
    let mut last = None;
    loop {
        let state = copy_of_state()?;
        let from = state.applied().history().current().map(|version| version.manifest);
        let walk = Walk::new(outset, &state, &nested, last.as_ref(), true)?;
        let mut looking = Looking {
            walk: &walk,
            goal,
            steps: Vec::new(),
            undone: Vec::new(),
            taken_back: Vec::new(),
            touched: HashSet::new(),
            given_rights: HashSet::new(),
            scripts: Vec::new(),
            tree_blobs: Vec::new(),
            trees_at_rest: HashSet::new(),
        };
        let filled_in = walk.claims.borrow().changed_by_scripts();
        walk.take_all(&mut looking)?;
        let Looking { steps, undone, taken_back, tree_blobs, trees_at_rest, .. } = looking;
        let rebooting = walk
            .plan
            .iter()
            .zip(&steps)
            .find(|(planned, step)| planned.step.policy.reboot && step.decision.has_work());
        let mut survey = Survey {
            run: outset.services.name.clone(),
            bundle: outset.manifest.bundle.to_string(),
            from,
            to: outset.request.pins.manifest,
            reboot_owed: walk.reboot_owed().or(rebooting.map(|(_, step)| step.id.clone())),
            paths: (0..steps.len()).flat_map(|at| walk.top_paths(at)).chain(taken_back).collect(),
            steps,
            undone,
            nested: Nested::new(),
            unmet: None,
            trees_at_rest,
            _fetched: None,
        };
        // A script that turns out to run may need a path that was left to a later step.
        let claims = walk.claims.borrow();
        let is_surprise = claims
            .roster
            .members
            .iter()
            .zip(&survey.steps)
            .any(|(member, step)| step.will_run && !member.will_run);
        if is_surprise && claims.has_covered() && goal != Goal::Compare {
            last = Some(survey);
            continue;
        }
        drop(claims);
        match goal {
            Goal::Compare => {}
            Goal::Preview => diffs::add(&walk, &mut survey.steps, &filled_in)?,
            Goal::Prepare => {
                survey._fetched = Some(fetch_ahead::fetch(&walk, &survey.steps, &tree_blobs)?)
            }
        }
        let Walk { claims, owed_inside, .. } = walk;
        outset.services.stored_claims.set(claims.into_inner().into_stored());
        if goal == Goal::Preview {
            nested.values_mut().for_each(|inner| inner.show_as_owed(&owed_inside.borrow()));
        }
        return Ok(Survey { nested, ..survey });
    }
}

impl Walker for Looking<'_> {
    fn undo(&mut self, _: bool) -> Result<()> {
        let walk = self.walk;
        if !walk.undoes() {
            return Ok(());
        }
        self.undone = walk.what_stays();
        let mut on_loss = |path: &Path| _ = self.touched.insert(path.to_owned());
        let undone = walk.outside_steps(&mut StepOutput::unlogged(), |context| {
            walk.take_back(context, &mut on_loss)
        })?;
        self.undone.extend(undone);
        if walk.outset.request.lineage.parent.is_some() {
            self.taken_back.extend(self.touched.iter().cloned());
        }
        let restarts = walk.restarts_after_undo().into_iter();
        self.undone.extend(
            restarts.map(|unit| Undone::Reverted(format!("restart {unit}, if it is running"))),
        );
        Ok(())
    }

    fn take(&mut self, at: usize, verdict: Verdict) -> Result<bool> {
        let walk = self.walk;
        let step = walk.plan[at].step;
        let Verdict { mut decision, mut look } = verdict;
        let runs_code = walk.effects(at).reach == Reach::Code;
        let leaves_nothing = step.is_compiled || Workspace::bare_name(step).is_some() && !runs_code;
        let wants_a_look = decision.has_work()
            || self.goal == Goal::Compare && decision != Decision::Skip(SkipReason::OtherSystem);
        if look.is_none() && wants_a_look {
            look = Some(walk.look_at(at)?);
        }
        let is_overtaken = self.is_overtaken(at) || !runs_code && self.has_new_input(at);
        if is_overtaken
            && decision == Decision::Skip(SkipReason::Unchanged)
            && walk.effects(at).awaits.is_none()
        {
            let reason = if runs_code { RunReason::OwnFile } else { RunReason::Affected };
            decision = Decision::Run(reason);
        }
        let (check, mut entries, blobs) = match look {
            Some(Ok(Look { check, entries, blobs })) => (Some(Ok(check)), entries, Some(blobs)),
            Some(Err(error)) => (Some(Err(mask::text(&format!("{error:#}")))), Vec::new(), None),
            None => (None, Vec::new(), None),
        };
        let is_in_place = check == Some(Ok(Check::InPlace));
        let will_run = decision.has_work() && (is_overtaken || !is_in_place);
        if will_run && self.goal != Goal::Compare {
            self.predict(at, matches!(check, Some(Ok(Check::AlwaysActs(_)))), &entries)?;
        }
        if will_run && is_in_place {
            // It differs only by its turn, so the look has found no path to name.
            entries = walk.top_paths(at);
        }
        let is_tree = walk.effects(at).parts.iter().all(|part| part.packed.is_some());
        if is_tree && is_in_place && !decision.has_work() && walk.claims.borrow().is_at_rest() {
            self.trees_at_rest.insert(at);
        }
        walk.state.pay(&Debt::Commands(step.id.clone()))?;
        let is_nested_in_place = walk.is_in_place_inside(at) && !decision.has_work();
        let check = if is_nested_in_place {
            Some(Ok(Check::InPlace))
        } else {
            check.filter(|_| !leaves_nothing)
        };
        self.tree_blobs
            .push(blobs.filter(|_| !is_overtaken && Workspace::bare_name(step).is_none()));
        self.steps.push(StepSurvey {
            id: step.id.clone(),
            decision,
            check,
            runs_code,
            is_task: step.owner() != step.id,
            is_check: step.is_check(),
            will_run,
            repeats: self.uses_for_outer_bundle(at),
            entries,
            diff: String::new(),
        });
        Ok(true)
    }
}

impl Looking<'_> {
    fn uses_for_outer_bundle(&self, at: usize) -> Option<Effects> {
        let walk = self.walk;
        let repeats = walk.plan[at].decision == Decision::Run(RunReason::Repeats);
        let is_nested = walk.outset.request.lineage.parent.is_some();
        (is_nested && repeats).then(|| walk.effects(at).uses())
    }

    /// Whether the run may have changed a file that the step reads or edits, by its turn.
    fn has_new_input(&self, at: usize) -> bool {
        let effects = self.walk.effects(at);
        let edits = effects.writes().filter(|write| write.how == How::Edit);
        let edited = edits.filter_map(|write| write.as_path());
        let mut inputs = effects.reads.iter().map(PathBuf::as_path).chain(edited);
        inputs.any(|input| {
            self.touched.iter().any(|path| path.starts_with(input) || input.starts_with(path))
                || self.scripts.iter().any(|script| self.walk.effects(*script).names(input))
        })
    }

    /// Whether the run would have changed one of the step's paths by its turn.
    fn is_overtaken(&self, at: usize) -> bool {
        let effects = self.walk.effects(at);
        let is_touched = |path: &Path| path.ancestors().any(|above| self.touched.contains(above));
        let trees = effects.parts.iter().filter_map(|part| part.packed.as_ref());
        let removals = effects.writes().filter(|write| write.held == Held::Absent);
        let removed = removals.filter_map(|write| write.as_path());
        let mut tops = trees.map(|tree| Path::new(tree.destination.as_str())).chain(removed);
        paths_with_rights(&effects).any(|path| self.given_rights.contains(path))
            || !self.touched.is_empty()
                && (effects.written_paths().any(is_touched)
                    || tops.any(|top| self.touched.iter().any(|path| path.starts_with(top))))
    }

    /// Owes, in the copy of the state, what the step's change would.
    fn predict(&mut self, at: usize, always_acts: bool, entries: &[PathBuf]) -> Result<()> {
        let walk = self.walk;
        if !always_acts {
            walk.owe_for_change(at, true)?;
        }
        if always_acts || walk.effects(at).has_own_file() {
            walk.owe_for_action(at)?;
        }
        if walk.runs_all_inside(at) {
            walk.owe_inside(at, &|effects| effects.reach == Reach::Code)?;
        }
        let effects = walk.effects(at);
        self.scripts.extend((effects.reach == Reach::Code).then_some(at));
        let mut debts = Vec::from_iter(effects.parts.iter().flat_map(|part| part.owes.clone()));
        let mut paths = entries.to_vec();
        if entries.is_empty() {
            paths.extend(effects.written_paths().map(Path::to_owned));
        }
        paths.extend(walk.written_by_nested(at));
        // A folder that is there already passes no change on to what it holds.
        let removes = effects.writes().any(|write| write.held == Held::Absent);
        paths.retain(|path| removes || path.is_symlink() || !path.is_dir());
        self.touched.extend(effects.mounts.iter().cloned());
        self.given_rights.extend(paths_with_rights(&effects).map(Path::to_owned));
        drop(effects);
        for path in paths {
            debts.extend(walk.claims.borrow_mut().steps_to_repeat(at, &path, &How::Whole));
            self.touched.insert(path);
        }
        walk.state.add(&debts)
    }
}

/// The paths for which the step names a mode or an owner.
fn paths_with_rights(effects: &Effects) -> impl Iterator<Item = &Path> {
    let with_rights = effects.writes().filter(|write| write.named != Named::default());
    with_rights.filter_map(|write| write.as_path())
}
