//! One go over an operation, which either makes each change or stops at the first that is needed.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Destination;
use bootpack_bundle::errors::ErrorCode;

use crate::codes::{FILE_TASK_FAILED, UNKNOWN_ACCOUNT};
use crate::kinds::Check;
use crate::originals::{self, Edit};
use crate::tasks::command;
use crate::{Change, StepContext};

pub struct Pass<'a> {
    pub step: &'a StepContext<'a>,
    playbook: &'a Destination,
    only_looks: bool,
    change: Cell<Change>,
}

/// Ends a pass that only looks.
#[derive(Debug)]
struct Finding(Check);

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl std::error::Error for Finding {}

impl<'a> Pass<'a> {
    pub fn look(
        playbook: &'a Destination,
        step: &'a StepContext,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Check> {
        let pass = Self { step, playbook, only_looks: true, change: Cell::new(Change::Unchanged) };
        let Err(error) = work(&pass) else { return Ok(Check::InPlace) };
        match error.downcast_ref::<Finding>() {
            Some(Finding(check)) => Ok(check.clone()),
            // A machine on which the task would fail is not as the task wants it.
            None if matches!(ErrorCode::of(&error), Some(code) if [FILE_TASK_FAILED, UNKNOWN_ACCOUNT].contains(&code)) => {
                Ok(Check::Differs(error.root_cause().to_string()))
            }
            None => Err(error),
        }
    }

    pub fn act(
        playbook: &'a Destination,
        step: &'a StepContext,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Change> {
        let pass = Self { step, playbook, only_looks: false, change: Cell::new(Change::Unchanged) };
        work(&pass).map(|()| pass.change.get())
    }

    /// Comes before every change. It fails in a pass that only looks.
    pub fn needs(&self, difference: impl Display) -> Result<()> {
        self.announce(|| Check::Differs(difference.to_string()))
    }

    /// [`Self::needs`], for a change that is made on every run, whatever the machine is like.
    pub fn always_needs(&self, why: &'static str) -> Result<()> {
        self.announce(|| Check::CannotTell(why))
    }

    /// [`Self::needs`], for a change to `path` that can be undone.
    pub fn will_change(&self, path: &Path, difference: &str, edit: Edit) -> Result<()> {
        self.needs(format_args!("{} {difference}", path.display()))?;
        originals::keep(self.step, path, edit)
    }

    pub fn playbook_folder(&self) -> Result<PathBuf> {
        command::playbook_folder(self.playbook, self.step)
    }

    pub fn warn(&self, line: &str) {
        if !self.only_looks {
            self.step.supervisor.warn(line);
        }
    }

    fn announce(&self, finding: impl FnOnce() -> Check) -> Result<()> {
        if self.only_looks {
            return Err(Finding(finding()).into());
        }
        self.change.set(Change::Changed);
        Ok(())
    }
}
