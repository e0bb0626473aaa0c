//! What a rollback does beyond taking back the claims that its bundle does not make.

use std::rc::Rc;

use anyhow::Result;

use super::layer::{Layer, Original, Subject, Turn};
use super::record::Claims;
use crate::disk;
use crate::effects::Write;

impl Claims {
    /// What the later bundle has left of the versions before it counts as the bundle's own again.
    pub(crate) fn reclaim_left(&mut self) {
        let last = self.rules.last_version;
        let is_reclaimed = |layer: &Layer| layer.left_by.is_some() && layer.left_by == last;
        for subject in self.subjects_with(is_reclaimed) {
            let mut layers = self.log.layers(&subject).to_vec();
            for layer in layers.iter_mut().filter(|layer| is_reclaimed(layer)) {
                layer.is_left = false;
                layer.left_by = None;
            }
            self.set(&subject, layers);
        }
    }

    /// The subjects that may hold someone's work, or have a copy of it.
    pub(crate) fn touched_by_others(&self) -> Vec<Rc<Subject>> {
        self.subjects_with(|layer| layer.is_left || !layer.displaced.is_empty())
    }

    /// Of `subjects`, the files of `once` steps are their users', and no step of this run writes
    /// them. Returns those that have to get back what a later bundle has replaced.
    pub(crate) fn spare(
        &mut self,
        subjects: &[Rc<Subject>],
        writes: &[(Turn, Write)],
    ) -> Result<Vec<(Rc<Subject>, Original)>> {
        let wishes = self.wishes(writes);
        let mut given_back = Vec::new();
        for subject in subjects {
            let last = wishes.at(subject).last().map(|(turn, ..)| *turn);
            let Some(owner) = last.filter(|turn| self.roster.members[turn.0].runs_once) else {
                continue;
            };
            let Some(path) = subject.path().filter(|_| self.places.is_reachable(subject)) else {
                continue;
            };
            let mut layers = self.log.layers(subject).to_vec();
            let is_of_later_bundle = |theirs: &&Original| {
                theirs.copy.is_some() && theirs.kept_for != Some(self.rules.version)
            };
            let theirs =
                layers.iter().flat_map(|layer| &layer.displaced).find(is_of_later_bundle).cloned();
            let Some(top) = layers.last_mut().filter(|top| self.writer(top).run == self.rules.run)
            else {
                continue;
            };
            let (now, file) = disk::look(path)?;
            let is_edited = !top.has_left(&now.held) && file.is_some();
            let has_stayed = top.is_left
                && is_edited
                && self.writer(top).step == self.roster.members[owner.0].id;
            if theirs.is_none() && !has_stayed {
                continue;
            }
            if let Some(theirs) = theirs.filter(|theirs| theirs.found.held != now.held) {
                if is_edited && !self.rules.only_looks {
                    self.displace(top, &now, path, file.as_ref())?;
                }
                given_back.push((subject.clone(), theirs));
            }
            top.is_left = false;
            top.heir = Some(owner);
            self.set(subject, layers);
            self.spared.insert(subject.clone());
        }
        self.save(true).map(|()| given_back)
    }

    fn subjects_with(&self, fits: impl Fn(&Layer) -> bool) -> Vec<Rc<Subject>> {
        let is_own = |layer: &Layer| fits(layer) && self.writer(layer).run == self.rules.run;
        let claims = self.log.claims.iter().filter(|(_, layers)| layers.iter().any(is_own));
        claims.map(|(subject, _)| subject.clone()).collect()
    }
}
