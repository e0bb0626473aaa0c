//! What a walk that only looks has found.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use bootpack_bundle::Digest;
use bootpack_runners::effects::Effects;
use bootpack_runners::undo::Undone;
use bootpack_runners::{Check, RunName, disk};

use crate::planner::{Decision, RunReason};

/// What the look is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// `drift`: it says what differs now, and nothing of what would follow from that.
    Compare,
    /// A dry run, which also shows how files would change.
    Preview,
    /// The run follows, so all that it needs is fetched.
    Prepare,
}

/// By the id of the step that is the bundle's stub.
pub type Nested = HashMap<String, Survey>;

pub struct Survey {
    pub run: RunName,
    pub bundle: String,
    pub from: Option<Digest>,
    pub to: Digest,
    pub steps: Vec<StepSurvey>,
    pub undone: Vec<Undone>,
    pub nested: Nested,
    pub reboot_owed: Option<String>,
    /// For [`Goal::Compare`]: how the machine falls short of the bundle's `base` and `constraints`.
    pub unmet: Option<String>,
    /// The paths that the steps write, as far as the manifest tells. A nested bundle adds those
    /// that it takes back.
    pub paths: Vec<PathBuf>,
    /// The positions of the packed trees that are in place, and whose claims need no change.
    pub(super) trees_at_rest: HashSet<usize>,
    pub(super) _fetched: Option<FetchedAhead>,
}

pub struct StepSurvey {
    pub id: String,
    pub decision: Decision,
    /// `None` for a step that leaves nothing on this machine.
    pub check: Option<Result<Check, String>>,
    pub runs_code: bool,
    pub is_task: bool,
    pub is_check: bool,
    /// Whether the step is there to run, and not only to be checked.
    pub(super) will_run: bool,
    /// For a step of a nested bundle that every boot runs, and that has run: what it reads and names.
    pub(super) repeats: Option<Effects>,
    /// The entries of a tree that would be written.
    pub entries: Vec<PathBuf>,
    pub diff: String,
}

impl Survey {
    pub fn decisions(&self) -> Vec<Decision> {
        self.steps.iter().map(|step| step.decision).collect()
    }

    pub fn has_work(&self) -> bool {
        self.has_changes() || self.has_checks()
    }

    /// The run and the id of each chosen step that repeats, and of its handlers, at any depth.
    pub(super) fn repeated_steps(
        &self,
        is_chosen: &dyn Fn(&Effects) -> bool,
    ) -> Vec<(RunName, String)> {
        let mut notified = Vec::new();
        let mut found = Vec::new();
        for step in &self.steps {
            let Some(effects) = &step.repeats else { continue };
            let runs = match &effects.awaits {
                Some(debt) => notified.contains(debt),
                None => is_chosen(effects),
            };
            if runs {
                notified.extend(effects.parts.iter().flat_map(|part| part.owes.clone()));
                found.push((self.run.clone(), step.id.clone()));
            }
        }
        found.extend(self.nested.values().flat_map(|inner| inner.repeated_steps(is_chosen)));
        found
    }

    /// Shows the steps that an enclosing bundle has called for as affected.
    pub(super) fn show_as_owed(&mut self, owed: &HashSet<(RunName, String)>) {
        for step in &mut self.steps {
            let mut inner = self.nested.get_mut(&step.id);
            inner.iter_mut().for_each(|inner| inner.show_as_owed(owed));
            let is_owed = owed.contains(&(self.run.clone(), step.id.clone()))
                || inner.is_some_and(|inner| inner.has_changes());
            if is_owed && !step.decision.has_work() {
                step.decision = Decision::Run(RunReason::Affected);
            }
        }
    }

    pub(super) fn has_checks(&self) -> bool {
        self.steps.iter().any(|step| step.decision.is_check())
    }

    pub(super) fn has_changes(&self) -> bool {
        self.steps.iter().any(|step| step.decision.has_work() && !step.decision.is_check())
            || self.undone.iter().any(|undone| matches!(undone, Undone::Reverted(_)))
    }
}

/// The folder with the files that were too large for the cache. Dropping this removes it.
pub(super) struct FetchedAhead(pub PathBuf);

impl Drop for FetchedAhead {
    fn drop(&mut self) {
        let _ = disk::remove_tree(&self.0);
    }
}
