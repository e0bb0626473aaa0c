//! Tells what a report has from large trees apart from the rest.

use std::collections::BTreeSet;

use super::search::Searched;

/// A tree with more files than this is large.
pub const MOST_LISTED_FILES: usize = 100;

/// What a report has from the files of large trees.
#[derive(Default)]
pub struct LargeTrees {
    pub steps: BTreeSet<String>,
    /// Those that nothing else names.
    pub urls: BTreeSet<String>,
    pub packages: BTreeSet<String>,
}

impl LargeTrees {
    /// Takes the URLs and packages out of what was found in a step's file, if the step is one of these.
    pub fn take_from(&mut self, step: &str, found: &mut Searched) {
        if self.steps.contains(step) {
            self.urls.extend(found.urls.drain(..));
            self.packages.extend(found.packages.drain(..));
        }
    }

    /// Adds them to those of the rest of the bundle.
    pub fn add_to(&mut self, urls: &mut BTreeSet<String>, packages: &mut BTreeSet<String>) {
        self.urls.retain(|url| urls.insert(url.clone()));
        self.packages.retain(|package| packages.insert(package.clone()));
    }

    pub fn has(&self, step: &Option<String>, file: &Option<String>) -> bool {
        file.is_some() && step.as_ref().is_some_and(|step| self.steps.contains(step))
    }
}
