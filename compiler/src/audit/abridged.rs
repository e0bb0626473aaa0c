//! Cuts a report down to what people can read, where a large tree would bury the rest.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::findings::Kind;
use super::inspect::Inspection;
use super::nested::WithNested;
use crate::text::count;

/// How many findings of each kind, downloads, packages and URLs are shown of large trees.
const EXAMPLES: usize = 10;
/// Of the files with those findings, the page shows this much text.
const SHOWN_BYTES: usize = 1 << 20;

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
        let mut downloads = 0;
        self.unpinned.retain(|download| {
            let is_in_tree = large.has(&download.step, &download.file);
            downloads += usize::from(is_in_tree);
            !is_in_tree || downloads <= EXAMPLES
        });
        large.urls.iter().skip(EXAMPLES).for_each(|url| _ = self.urls.remove(url));
        large.packages.iter().skip(EXAMPLES).for_each(|package| _ = self.packages.remove(package));
        let totals =
            [(downloads, "download"), (large.packages.len(), "package"), (large.urls.len(), "URL")];
        for (total, noun) in totals.into_iter().filter(|(total, _)| *total > EXAMPLES) {
            self.left_out.push(format!("{} that their files name", count(total - EXAMPLES, noun)));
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
            file.text.take_if(|text| shown_bytes + text.len() > SHOWN_BYTES);
            shown_bytes += file.text.as_ref().map_or(0, String::len);
            true
        });
        let lines =
            dropped.iter().map(|(step, files)| format!("{} of {step}", count(*files, "file")));
        self.left_out.extend(lines);
    }
}
