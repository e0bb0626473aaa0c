//! One go over a step, which either makes each change or stops at the first that is needed.
//!
//! A kind of step has one function, which takes a [`Pass`], so looking and acting cannot disagree.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Blob;

use super::context::StepContext;
use crate::claims::{Edit, Untouched};
use crate::disk::Held;
use crate::effects::{How, Setting};
use crate::{Change, disk};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Check {
    InPlace,
    /// Says how.
    Differs(String),
    /// Only doing the work shows whether there is any. Says why.
    CannotTell(&'static str),
    /// The step does its work whenever it runs, as a script does. Says why.
    AlwaysActs(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Applied {
    Changed,
    Unchanged,
    /// The step has nothing to do on this machine, for this reason.
    Skipped(String),
}

/// What a pass that only looks has found.
#[derive(Debug)]
pub struct Look {
    pub check: Check,
    /// The entries of trees that differ.
    pub entries: Vec<PathBuf>,
    /// The packs and large files that those entries need.
    pub blobs: Vec<Blob>,
}

/// Is called before each change. Its argument is false if the change only puts back what the run
/// found, or uncovers a path for a script.
pub type BeforeChange<'a> = &'a dyn Fn(bool) -> Result<()>;

#[derive(Clone, Copy)]
enum Mode<'a> {
    Look(&'a RefCell<Look>),
    Act(BeforeChange<'a>),
}

pub struct Pass<'a> {
    pub step: &'a StepContext<'a>,
    mode: Mode<'a>,
    applied: RefCell<Applied>,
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

impl From<Check> for Look {
    fn from(check: Check) -> Self {
        Self { check, entries: Vec::new(), blobs: Vec::new() }
    }
}

impl From<Change> for Applied {
    fn from(change: Change) -> Self {
        match change {
            Change::Changed => Self::Changed,
            Change::Unchanged => Self::Unchanged,
        }
    }
}

impl<'a> Pass<'a> {
    /// How many edits are held in memory, and entered with one sync.
    pub const BATCH: usize = 8192;

    pub fn look(step: &StepContext, work: impl FnOnce(&Pass) -> Result<()>) -> Result<Look> {
        let found = RefCell::new(Look::from(Check::InPlace));
        let check = Pass::new(step, Mode::Look(&found)).check(step, work)?;
        Ok(Look { check, ..found.into_inner() })
    }

    pub fn act(
        step: &StepContext,
        before_change: BeforeChange,
        work: impl FnOnce(&Pass) -> Result<()>,
    ) -> Result<Applied> {
        let pass = Pass::new(step, Mode::Act(before_change));
        work(&pass).map(|()| pass.applied.into_inner())
    }

    fn new(step: &'a StepContext<'a>, mode: Mode<'a>) -> Self {
        Self { step, mode, applied: RefCell::new(Applied::Unchanged) }
    }

    /// In a pass that only looks: what one piece of the work finds.
    pub fn check(
        &self,
        step: &StepContext,
        work: impl FnOnce(&Pass) -> Result<()>,
    ) -> Result<Check> {
        let Err(error) = work(&Pass::new(step, self.mode)) else { return Ok(Check::InPlace) };
        error.downcast_ref().map(|Finding(check)| check.clone()).ok_or(error)
    }

    pub fn only_looks(&self) -> bool {
        matches!(self.mode, Mode::Look(_))
    }

    /// Comes before work that `check` calls for. It ends a pass that only looks, unless there is none.
    pub fn found(&self, check: Check) -> Result<()> {
        match (self.mode, check) {
            (_, Check::InPlace) | (Mode::Act(_), Check::CannotTell(_) | Check::AlwaysActs(_)) => {
                Ok(())
            }
            (Mode::Look(_), check) => Err(Finding(check).into()),
            (Mode::Act(before_change), Check::Differs(_)) => before_change(true),
        }
    }

    /// Comes before every change.
    pub fn needs(&self, difference: impl Display) -> Result<()> {
        self.announce(difference, true)
    }

    /// [`Self::needs`], for a change that is made on every run, whatever the machine is like.
    pub fn always_needs(&self, why: &'static str) -> Result<()> {
        self.found(Check::AlwaysActs(why))?;
        self.ends_as(Applied::Changed);
        Ok(())
    }

    /// [`Self::needs`], for a change to `path` that can be taken back.
    pub fn will_change(&self, path: &Path, difference: &str, edit: Edit) -> Result<()> {
        self.needs_edit(path, difference, &edit)?;
        self.enter([(path.to_owned(), edit)])
    }

    /// The first half of [`Self::will_change`], for a change that may yet be refused.
    pub fn needs_edit(&self, path: &Path, difference: &str, edit: &Edit) -> Result<()> {
        self.announce(format_args!("{} {difference}", path.display()), !self.repeats(path, edit))
    }

    /// The second half of [`Self::will_change`].
    pub fn enter(&self, edits: impl IntoIterator<Item = (PathBuf, Edit)>) -> Result<()> {
        let mut edits = edits.into_iter().peekable();
        while edits.peek().is_some() {
            let batch = Vec::from_iter(edits.by_ref().take(Self::BATCH));
            batch.iter().for_each(|(path, edit)| self.warn_of_lost_edit(path, edit));
            let debts = self.step.claims.borrow_mut().enter(self.step.turn, batch)?;
            self.step.owed.add(&debts)?;
        }
        Ok(())
    }

    fn warn_of_lost_edit(&self, path: &Path, edit: &Edit) {
        let is_replaced = edit.how == How::Whole && matches!(edit.held, Held::File(_));
        let editor = || self.step.claims.borrow_mut().finished_editor(self.step.turn, path);
        if let Some(id) = is_replaced.then(editor).flatten() {
            self.warn(&format!(
                "{} loses the change that {id} made, since that step runs only once; \
                 have its runner watch the one that writes the file",
                path.display()
            ));
        }
    }

    /// [`Self::enter`], for paths that only show when the step runs.
    pub fn enter_found(&self, edits: impl IntoIterator<Item = (PathBuf, Edit)>) -> Result<()> {
        let claims = self.step.claims;
        if !claims.borrow().enters_all(self.step.turn) {
            return Ok(());
        }
        let mut edits = edits.into_iter().peekable();
        self.enter(std::iter::from_fn(|| edits.next_if(|_| !claims.borrow().is_full())))?;
        if let Some((path, _)) = edits.next() {
            let path = path.display();
            self.warn(&format!("too many paths have changed, so no rollback can restore {path}"));
        }
        Ok(())
    }

    /// Call this before changing a setting from `before`, if it had a value, to `after`.
    pub fn enter_setting(
        &self,
        setting: (Setting, &str),
        before: Option<&str>,
        after: &str,
    ) -> Result<()> {
        self.step.claims.borrow_mut().enter_setting(self.step.turn, setting, before, after)
    }

    /// Whether the path is a later step's, so that this edit is left out.
    pub fn is_covered(&self, path: &Path, edit: &Edit) -> bool {
        let turn = self.step.turn;
        let mut claims = self.step.claims.borrow_mut();
        let replaced = path.parent().and_then(|folder| claims.replaced_folder(turn, folder));
        replaced.is_some_and(|folder| claims.covers_inside(turn, &folder, path, edit))
            || claims.covers(turn, path, edit)
    }

    /// Whether the path is a finished step's, which nothing would put back.
    pub fn is_spared(&self, path: &Path) -> bool {
        self.step.claims.borrow_mut().spares(self.step.turn, path)
    }

    pub fn repeats(&self, path: &Path, edit: &Edit) -> bool {
        self.step.claims.borrow_mut().is_repetition(self.step.turn, path, edit)
    }

    /// Comes after the work on claimed paths and settings.
    pub fn confirm_claims(&self) -> Result<()> {
        self.confirm_claims_of_tree(Untouched::default())
    }

    pub(crate) fn confirm_claims_of_tree(&self, untouched: Untouched) -> Result<()> {
        let wrong = self.step.claims.borrow_mut().confirm(self.step.turn, untouched);
        for (path, rights) in &wrong {
            self.needs(format_args!("{} has another mode or owner", path.display()))?;
            disk::set_metadata(path, &(*rights).into())?;
        }
        self.step.claims.borrow_mut().confirmed(self.step.turn, &wrong);
        Ok(())
    }

    /// Notes the details of a tree's difference, in a pass that only looks.
    pub fn list(&self, details: impl FnOnce(&mut Look)) {
        if let Mode::Look(found) = self.mode {
            details(&mut found.borrow_mut());
        }
    }

    pub fn ends_as(&self, applied: Applied) {
        self.applied.replace(applied);
    }

    /// Says that there is nothing to do on this machine. A look cannot tell more than that.
    pub fn skip(&self, reason: &'static str) -> Result<()> {
        self.ends_as(Applied::Skipped(reason.to_owned()));
        self.found(Check::AlwaysActs(reason))
    }

    pub fn warn(&self, line: &str) {
        if !self.only_looks() {
            self.step.supervisor.warn(line);
        }
    }

    /// `is_news` is passed on to [`BeforeChange`].
    pub fn announce(&self, difference: impl Display, is_news: bool) -> Result<()> {
        match self.mode {
            Mode::Look(_) => return Err(Finding(Check::Differs(difference.to_string())).into()),
            Mode::Act(before_change) => before_change(is_news)?,
        }
        self.ends_as(Applied::Changed);
        Ok(())
    }
}
