//! Applies a step, within its `timeout` and as often as its `retries` allow.

use std::fs;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bootpack_bundle::{Step, ensure_with};
use bootpack_runners::codes::{INTERRUPTED, SCRIPT_FAILED};
use bootpack_runners::effects::Reach;
use bootpack_runners::process::backoff;
use bootpack_runners::{Applied, RunName, StepContext, Supervisor, Workspace, kinds};

use super::setting_out::Walk;
use crate::deadline::Deadline;
use crate::downloads::routing;
use crate::engine::reboot::RebootRequest;
use crate::engine::services::Attempt;
use crate::process::StepOutput;
use crate::{clock, panic, planner};

pub struct Attempts<'a> {
    walk: &'a Walk<'a>,
    outermost_run: RunName,
    /// The steps so far that have a bare name, and whether their file is in the temporary folder.
    bare_names: Vec<(&'a Step, bool)>,
    /// The position of the compiled playbook whose file was written last.
    written_playbook: Option<usize>,
    /// For all steps together.
    pub deadline: Deadline,
}

impl<'a> Attempts<'a> {
    pub fn new(walk: &'a Walk<'a>, outermost_run: RunName) -> Self {
        // A script may call an earlier check by name, although that has been put off to the end.
        let put_off = walk.plan.iter().filter(|planned| planned.decision.is_check());
        let bare_names = put_off.map(|planned| (planned.step, false)).collect();
        Self { walk, outermost_run, bare_names, written_playbook: None, deadline: Deadline::NONE }
    }

    pub fn note_bare_name(&mut self, step: &'a Step, is_there: bool) {
        self.bare_names.extend(Workspace::bare_name(step).map(|_| (step, is_there)));
    }

    /// `owner` is the position of a task's playbook, and that of the step itself otherwise.
    pub fn make(
        &mut self,
        at: usize,
        owner: usize,
        output: &mut StepOutput,
        before_change: &dyn Fn(bool) -> Result<()>,
    ) -> Result<Applied> {
        let step = self.walk.plan[at].step;
        let retries = step.policy.retries;
        let pauses = backoff::pauses(Duration::from_secs(1), Duration::from_secs(60));
        for (retry, pause) in (1..=retries).zip(pauses) {
            match self.attempt(at, owner, output, before_change) {
                Err(error)
                    if self.deadline.check().is_ok_and(|left| pause < left)
                        && RebootRequest::under_way().is_none() =>
                {
                    let after = clock::readable(clock::millis(pause));
                    let tools = self.walk.outset.services.tools(self.limited(step), output);
                    tools.log(&format!(
                        "{}: {error:#}; retry {retry} of {retries} in {after}",
                        step.id
                    ));
                    tools.sleep(pause)?;
                }
                result => return result,
            }
        }
        self.attempt(at, owner, output, before_change)
    }

    fn limited(&self, step: &'a Step) -> Attempt<'a> {
        Attempt { deadline: self.deadline, ..Attempt::unlimited(&step.id) }
    }

    fn attempt(
        &mut self,
        at: usize,
        owner: usize,
        output: &mut StepOutput,
        before_change: &dyn Fn(bool) -> Result<()>,
    ) -> Result<Applied> {
        let walk = self.walk;
        let step = walk.plan[at].step;
        self.deadline.check()?;
        let _ = fs::remove_file(&walk.outset.services.reboot_file);
        let mut attempt = self.limited(step);
        if let Some(seconds) = step.policy.timeout_seconds {
            attempt.deadline = self.deadline.at_most(Duration::from_secs(seconds));
        }
        attempt.secret_variables.extend(
            step.action
                .script()
                .into_iter()
                .flat_map(|script| script.secrets.keys().map(String::as_str)),
        );
        attempt.runs_all = walk.outset.request.runs_all || walk.runs_all_inside(at);
        attempt.is_check = step.is_check();
        let deadline = attempt.deadline;
        let reach = walk.effects(at).reach;
        let result = walk.with_context(Some(at), attempt, output, |context| {
            panic::if_asked(&step.id);
            if !step.is_compiled {
                restore_bare_names(&mut self.bare_names, walk.plan[owner].step, context)?;
            }
            if owner != at && self.written_playbook != Some(owner) {
                kinds::write_only(
                    walk.plan[owner].step,
                    &StepContext { turn: (owner, 0), ..*context },
                )?;
                self.written_playbook = Some(owner);
            }
            let apply = || kinds::apply(step, context, before_change);
            match walk.outset.services.downloads.borrow().as_ref().filter(|_| reach != Reach::Paths)
            {
                Some(_) if step.is_check() => routing::without_logins(apply),
                Some(session) => {
                    let start = SystemTime::now();
                    let applied = session.attend(context, deadline, apply)?;
                    // With `changed_when`, a command that has run can count as unchanged.
                    if applied == Applied::Changed || reach == Reach::Code {
                        session.refuse_saved_proxy(start)?;
                    }
                    Ok(applied)
                }
                None => apply(),
            }
        });
        // Whatever the step's status, a stub nested in it has steps left for after the reboot.
        let is_ours = RebootRequest::under_way()
            .is_some_and(|request| request.outermost_run == self.outermost_run);
        ensure_with!(!is_ours, INTERRUPTED, "the machine is rebooting");
        ensure_with!(
            !(step.is_check() && walk.outset.services.has_asked_for_reboot()),
            SCRIPT_FAILED,
            "it asked for a reboot, which a check cannot have"
        );
        result
    }
}

/// Writes the files of earlier steps that `user` may need, where those steps were skipped or a
/// script has made their folder unreachable.
fn restore_bare_names(
    earlier: &mut [(&Step, bool)],
    user: &Step,
    context: &StepContext,
) -> Result<()> {
    let is_lost = context.workspace.is_lost();
    for (step, is_there) in earlier {
        *is_there &= !is_lost;
        if !*is_there && planner::may_need(user, step) {
            kinds::write_only(step, context)
                .with_context(|| format!("cannot restore the file of {}", step.id))?;
            *is_there = true;
        }
    }
    Ok(())
}
