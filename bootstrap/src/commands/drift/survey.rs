//! Compares each step with the machine, and changes nothing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::{Action, Step};
use bootpack_runners::kinds::{self, Check};
use bootpack_runners::system::local_ssd;
use bootpack_runners::{StepContext, Workspace};
use serde::Serialize;

use crate::deadline::Deadline;
use crate::engine::LiveBundle;
use crate::mask;
use crate::planner::{self, Decision, PlannedStep, RunReason, SkipReason};

/// The paths that later steps write, and whether those steps are all content with each.
type WrittenLater = HashMap<PathBuf, bool>;

#[derive(Serialize)]
pub struct Finding {
    pub id: String,
    pub state: State,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    InPlace,
    Differs,
    /// The last boot or update failed at it or before it.
    NotApplied,
    NotCheckable,
    CheckFailed,
}

impl State {
    pub fn is_fine(self) -> bool {
        matches!(self, Self::InPlace | Self::NotCheckable)
    }
}

/// In the order of the steps. Those that leave nothing on this machine have no finding.
pub fn survey(live: &LiveBundle) -> Result<Vec<Finding>> {
    let (mut findings, mut written_later) = (Vec::new(), WrittenLater::new());
    for planned in live.plan()?.steps.iter().rev() {
        Deadline::NONE.check()?;
        if planned.decision != Decision::Skip(SkipReason::OtherSystem) {
            let id = &planned.step.id;
            let found = live.look(id, |context| examine(planned, &written_later, context));
            let is_fine = found.as_ref().is_none_or(|(state, _)| state.is_fine());
            findings.extend(found.map(|(state, detail)| Finding { id: id.clone(), state, detail }));
            for path in planner::written_paths(planned.step) {
                *written_later.entry(path).or_insert(true) &= is_fine;
            }
        }
    }
    findings.reverse();
    Ok(findings)
}

fn examine(
    planned: &PlannedStep,
    written_later: &WrittenLater,
    context: &StepContext,
) -> Option<(State, Option<String>)> {
    let found = |state, detail: &str| Some((state, Some(mask::text(detail))));
    let step = planned.step;
    match planned.decision {
        Decision::Run(RunReason::Affected) => {
            return found(State::Differs, "it has yet to run again after an earlier change");
        }
        decision if decision.has_work() => {
            return found(
                State::NotApplied,
                "it has not succeeded here; `bootpack-vm update` runs it",
            );
        }
        _ if Workspace::bare_name(step).is_some() && !planner::is_script(step) => return None,
        _ if planner::is_compiled_playbook(step) => return None,
        _ => {}
    }
    match kinds::check(&without(step, written_later), context) {
        Ok(Check::InPlace) => Some((State::InPlace, None)),
        Ok(Check::Differs(_)) if is_overwritten(step, written_later) => {
            found(State::NotCheckable, "a later step changes the same file")
        }
        Ok(Check::Differs(_)) if lacks_local_ssds(step, context) => {
            found(State::NotCheckable, "this machine has no local SSD")
        }
        Ok(Check::Differs(how)) => found(State::Differs, &how),
        Ok(Check::CannotTell(why)) => found(State::NotCheckable, why),
        Err(error) => found(State::CheckFailed, &format!("{error:#}")),
    }
}

/// The option is no error on such a machine, and mounts nothing.
fn lacks_local_ssds(step: &Step, context: &StepContext) -> bool {
    matches!(step.action, Action::LocalSsd(_))
        && local_ssd::count_local_ssds(context.supervisor).is_ok_and(|count| count == 0)
}

/// A tree's action without the entries that later steps replace.
fn without<'a>(step: &'a Step, paths: &WrittenLater) -> Cow<'a, Action> {
    let Action::Tree(tree) = &step.action else { return Cow::Borrowed(&step.action) };
    let (mut tree, top) = (tree.clone(), Path::new(tree.destination.as_str()));
    tree.entries.retain(|entry| !paths.contains_key(&top.join(&entry.path)));
    Cow::Owned(Action::Tree(tree))
}

/// Whether later steps that are in place have changed a file that this one wrote whole, or have
/// removed what it made.
fn is_overwritten(step: &Step, written_later: &WrittenLater) -> bool {
    let is_as_wanted = |path: &Path| written_later.get(path) == Some(&true);
    let is_removed = |path: &Path| is_as_wanted(path) && path.symlink_metadata().is_err();
    let is_edited = || step.action.contents().iter().any(|(path, _)| is_as_wanted(Path::new(path)));
    !matches!(&step.action, Action::Tree(_))
        && (is_edited()
            || planner::written_paths(step).iter().any(|it| it.ancestors().any(is_removed)))
}
