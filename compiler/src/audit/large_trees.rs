//! Tells what a report has from large trees apart from the rest.

use std::collections::{BTreeSet, HashMap};

use bootpack_bundle::{Action, Step};

use super::search::Searched;

/// A tree is large if it is over any of these: its files, the text that the page would show of
/// them, and the lines about what was found in them.
const MOST_LISTED_FILES: usize = 100;
pub const MOST_TEXT_BYTES: usize = 1 << 20;
const MOST_FOUND_BYTES: usize = 30_000;

#[derive(Default)]
struct Extent {
    files: usize,
    text_bytes: usize,
    found_bytes: usize,
}

/// What a report has from the files of large trees.
#[derive(Default)]
pub struct LargeTrees {
    pub steps: BTreeSet<String>,
    /// Those that nothing else names.
    pub urls: BTreeSet<String>,
    pub packages: BTreeSet<String>,
}

impl LargeTrees {
    /// `files` has, for each file of the steps: its step's id, its text, and what was found in it.
    pub fn among<'a>(
        steps: &[&Step],
        files: impl Iterator<Item = (&'a str, Option<&'a str>, &'a Searched)>,
    ) -> Self {
        let trees = steps.iter().filter(|step| {
            step.action.packed_tree().is_some() || matches!(step.action, Action::Tree(_))
        });
        let mut extents: HashMap<_, _> =
            trees.map(|step| (step.id.as_str(), Extent::default())).collect();
        for (step, text, found) in files {
            let Some(extent) = extents.get_mut(step) else { continue };
            extent.files += 1;
            extent.text_bytes += text.map_or(0, str::len);
            extent.found_bytes += found.printed_bytes();
        }
        extents.retain(|_, extent| {
            extent.files > MOST_LISTED_FILES
                || extent.text_bytes > MOST_TEXT_BYTES
                || extent.found_bytes > MOST_FOUND_BYTES
        });
        Self { steps: extents.into_keys().map(str::to_owned).collect(), ..Self::default() }
    }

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
