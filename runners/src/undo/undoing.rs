//! What the undoing of each claim shares.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::StepContext;
use crate::claims::{Layer, Writer};
use crate::disk::Removals;

/// Nobody reads more, and a line for each file of a huge tree takes much of a small VM's memory.
const MOST_NAMED: usize = 100_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Undone {
    /// Says what was put back.
    Reverted(String),
    /// Says what stays, and why.
    Kept(String),
}

/// Is called before work is lost, with its path if it has one, and with those who did it.
pub type BeforeUndo<'a> = &'a mut dyn FnMut(Option<&Path>, &[Writer]) -> Result<()>;

pub struct Undoing<'a> {
    pub step: &'a StepContext<'a>,
    pub before_undo: BeforeUndo<'a>,
    /// False in a dry run.
    pub acts: bool,
    pub results: Vec<Undone>,
    /// How many changes were undone past [`MOST_NAMED`].
    pub unnamed: usize,
    /// The paths that a dry run would have removed by now.
    pub removed: HashSet<PathBuf>,
    pub removals: Removals,
}

impl Undoing<'_> {
    /// Returns whether the change is to be made.
    pub fn will_lose(&mut self, path: Option<&Path>, layers: &[Layer]) -> Result<bool> {
        let claims = self.step.claims.borrow();
        let writers = Vec::from_iter(layers.iter().map(|layer| claims.writer(layer).clone()));
        drop(claims);
        (self.before_undo)(path, &writers).map(|()| self.acts)
    }

    /// A dry run uses the first of the two verbs.
    pub fn report(&mut self, [planned, done]: [&str; 2], what: impl std::fmt::Display) {
        if self.results.len() >= MOST_NAMED {
            self.unnamed += 1;
            return;
        }
        let verb = if self.acts { done } else { planned };
        self.results.push(Undone::Reverted(format!("{verb} {what}")));
    }

    pub fn into_results(mut self) -> Vec<Undone> {
        if self.unnamed > 0 {
            let verb = if self.acts { "undid" } else { "undo" };
            self.results.push(Undone::Reverted(format!("{verb} {} more changes", self.unnamed)));
        }
        self.results
    }
}
