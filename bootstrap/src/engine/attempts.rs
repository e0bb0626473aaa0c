//! Checks a step and applies it if need be, within its `timeout` and as often as its `retries` allow.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::{Step, ensure_with};
use bootpack_runners::codes::INTERRUPTED;
use bootpack_runners::kinds::{self, Applied, Check};
use bootpack_runners::process::backoff;
use bootpack_runners::{RunName, StepContext, Workspace};

use super::reboot::RebootRequest;
use super::services::{Attempt, Services};
use crate::deadline::Deadline;
use crate::process::StepOutput;
use crate::{clock, panic, planner, signals};

pub struct Attempts<'a> {
    services: &'a Services,
    outermost_run: RunName,
    /// The steps so far that have a bare name, and whether their file is in the temporary folder.
    bare_names: Vec<(&'a Step, bool)>,
    /// The step of the compiled playbook whose tasks are being taken, and whether its file is there.
    playbook: Option<(&'a Step, bool)>,
}

impl<'a> Attempts<'a> {
    pub fn new(services: &'a Services, outermost_run: RunName) -> Self {
        Self { services, outermost_run, bare_names: Vec::new(), playbook: None }
    }

    pub fn begin_playbook(&mut self, playbook: &'a Step) {
        self.playbook = Some((playbook, false));
    }

    pub fn note_bare_name(&mut self, step: &'a Step, is_there: bool) {
        self.bare_names.extend(Workspace::bare_name(step).map(|_| (step, is_there)));
    }

    /// `on_difference` is called when the machine is found to differ, before anything changes.
    pub fn make(
        &mut self,
        step: &Step,
        output: &mut StepOutput,
        is_watched: bool,
        on_difference: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Applied> {
        let retries = step.policy.retries;
        for (retry, pause) in
            (1..=retries).zip(backoff::pauses(Duration::from_secs(1), Duration::from_secs(60)))
        {
            match self.attempt(step, output, is_watched, on_difference) {
                Err(error)
                    if signals::stop_signal().is_none() && RebootRequest::under_way().is_none() =>
                {
                    let after = clock::readable(clock::millis(pause));
                    let line =
                        format!("{}: {error:#}; retry {retry} of {retries} in {after}", step.id);
                    self.services.with_context(
                        Attempt::unlimited(&step.id),
                        output,
                        |context| {
                            context.supervisor.log(&line);
                            context.supervisor.sleep(pause)
                        },
                    )?;
                }
                result => return result,
            }
        }
        self.attempt(step, output, is_watched, on_difference)
    }

    fn attempt(
        &mut self,
        step: &Step,
        output: &mut StepOutput,
        is_watched: bool,
        on_difference: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Applied> {
        Deadline::NONE.check()?;
        let _ = fs::remove_file(&self.services.reboot_file);
        let mut attempt = Attempt::unlimited(&step.id);
        if let Some(seconds) = step.policy.timeout_seconds {
            attempt.deadline = Deadline::after(Duration::from_secs(seconds));
        }
        if let Some(script) = step.action.script() {
            attempt.secret_variables.extend(script.secrets.keys().map(String::as_str));
        }
        let result = self.services.with_context(attempt, output, |context| {
            panic::if_asked(&step.id);
            if let Some((playbook, is_written)) = &mut self.playbook
                && step.action.task().is_some()
            {
                restore_bare_names(&mut self.bare_names, playbook, context)?;
                if !*is_written {
                    kinds::write_only(&playbook.action, context)?;
                    *is_written = true;
                }
                if is_watched && matches!(kinds::check(&step.action, context)?, Check::Differs(_)) {
                    on_difference()?;
                }
                // A task checks each item of its loop just before that item's turn.
                return kinds::apply(&step.action, context);
            }
            if step.is_compiled {
                return Ok(Applied::Unchanged);
            }
            restore_bare_names(&mut self.bare_names, step, context)?;
            match kinds::check(&step.action, context)? {
                Check::InPlace => Ok(Applied::Unchanged),
                Check::Differs(_) => {
                    on_difference().and_then(|()| kinds::apply(&step.action, context))
                }
                Check::CannotTell(_) => kinds::apply(&step.action, context),
            }
        });
        // Whatever the step's status, a stub nested in it has steps left for after the reboot.
        let is_ours =
            RebootRequest::under_way().is_some_and(|it| it.outermost_run == self.outermost_run);
        ensure_with!(!is_ours, INTERRUPTED, "the machine is rebooting");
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
            kinds::write_only(&step.action, context)
                .with_context(|| format!("cannot restore the file of {}", step.id))?;
            *is_there = true;
        }
    }
    Ok(())
}
