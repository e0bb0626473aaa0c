//! Cuts a report down to what people can read, where a large tree would bury the rest.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::findings::Kind;
use super::inspect::Inspection;
use super::large_trees::MOST_TEXT_BYTES;
use super::nested::WithNested;
use crate::text::count;

/// How many findings of each kind, downloads, packages and URLs are shown of large trees.
const EXAMPLES: usize = 10;
/// A longer download, package or URL is only counted.
const LONGEST_EXAMPLE: usize = 500;

#[derive(Default)]
struct Examples {
    shown: usize,
    left_out: usize,
}

impl Examples {
    fn takes(&mut self, line: &str) -> bool {
        let is_shown = self.shown < EXAMPLES && line.len() <= LONGEST_EXAMPLE;
        self.shown += usize::from(is_shown);
        self.left_out += usize::from(!is_shown);
        is_shown
    }
}

impl WithNested {
    pub fn abridge(&mut self) {
        let inner = self.nested.iter_mut().filter_map(|nested| nested.inspection.as_mut());
        inner.chain([&mut self.outermost]).for_each(Inspection::abridge);
        self.roles.iter_mut().for_each(Self::abridge);
    }
}

impl Inspection {
    fn abridge(&mut self) {
        self.abridge_findings();
        self.abridge_files();
        let large = &self.large_trees;
        let [mut downloads, mut packages, mut urls] = <[Examples; 3]>::default();
        self.unpinned.retain(|download| {
            !large.has(&download.step, &download.file) || downloads.takes(&download.line())
        });
        self.packages.retain(|name| !large.packages.contains(name) || packages.takes(name));
        self.urls.retain(|url| !large.urls.contains(url) || urls.takes(url));
        for (examples, noun) in [(downloads, "download"), (packages, "package"), (urls, "URL")] {
            if examples.left_out > 0 {
                let left_out = count(examples.left_out, noun);
                self.left_out.push(format!("{left_out} that their files name"));
            }
        }
    }

    fn abridge_findings(&mut self) {
        let mut totals = BTreeMap::<(String, Kind), usize>::new();
        let mut levels = HashMap::new();
        self.findings.retain(|finding| {
            if !self.large_trees.has(&finding.step, &finding.file) {
                return true;
            }
            let key = (finding.step.clone().unwrap_or_default(), finding.kind);
            let level = levels.entry(key.clone()).or_insert(finding.level);
            *level = finding.level.max(*level);
            let total = totals.entry(key).or_default();
            *total += 1;
            *total <= EXAMPLES
        });
        for (key, total) in totals.iter().filter(|(_, total)| **total > EXAMPLES) {
            let (step, kind) = key;
            let level = format!("{:?}", levels[key]).to_lowercase();
            let more = count(total - EXAMPLES, "more finding");
            let (title, _) = kind.title_and_why();
            self.left_out.push(format!("{title}: {more} in {step} [{level}: {}]", kind.name()));
        }
    }

    /// Keeps the files that the remaining findings name.
    fn abridge_files(&mut self) {
        let named = self.findings.iter().map(|found| (found.step.as_ref(), found.file.as_ref()));
        let named: HashSet<_> = named.collect();
        let mut dropped = BTreeMap::<_, usize>::new();
        let mut shown_bytes = 0;
        self.files.retain_mut(|file| {
            let Some(step) = self.large_trees.steps.get(&file.step) else { return true };
            if !named.contains(&(Some(step), Some(&file.path))) {
                *dropped.entry(step).or_default() += 1;
                return false;
            }
            file.text.take_if(|text| shown_bytes + text.len() > MOST_TEXT_BYTES);
            shown_bytes += file.text.as_ref().map_or(0, String::len);
            true
        });
        let lines =
            dropped.iter().map(|(step, files)| format!("{} of {step}", count(*files, "file")));
        self.left_out.extend(lines);
    }
}
