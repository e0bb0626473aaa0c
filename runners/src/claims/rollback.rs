//! What a rollback needs beyond taking back the claims that its bundle does not make: which snapshots
//! it restores, and which files it leaves to their users.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;

use super::layer::{Layer, Original, Snapshot, Subject, Turn};
use super::record::Claims;
use super::wishes::Wishes;
use crate::disk::{self, Found, Held};
use crate::effects::How;

impl Claims {
    /// A path of this bundle's can lead to another file by now, as below a mount that the later bundle
    /// made. What the later bundle replaced there cannot come back, so its copy is kept for good.
    pub(crate) fn keep_displaced(
        &mut self,
        subjects: &[Rc<Subject>],
        wishes: &Wishes,
    ) -> Vec<(Rc<Subject>, PathBuf)> {
        let later = self.rules.last_version.filter(|_| self.rules.is_rollback);
        let displaced_copy = |subject: &Subject, layer: &Layer| {
            let is_wished = wishes.at(subject).iter().any(|wish| wish.held == *layer.held_before());
            let is_taken_over = layer.heir.is_some() && layer.mode_of_replaced_file().is_some();
            let before = layer.before.as_ref().filter(|_| is_taken_over && !is_wished)?;
            before.copy.clone().filter(|_| later.is_some() && before.kept_for == later)
        };
        let mut copies = Vec::new();
        for subject in subjects {
            let Some(copy) =
                self.log.layers(subject).iter().find_map(|layer| displaced_copy(subject, layer))
            else {
                continue;
            };
            copies.push((subject.clone(), self.log.folder.join(copy)));
            self.edit_layers(subject, |_, layer| {
                if displaced_copy(subject, layer).is_some() {
                    layer.before.iter_mut().for_each(|before| before.kept_for = None);
                }
            });
        }
        copies
    }

    /// What the later bundle has left of the versions before it counts as the bundle's own again.
    pub(crate) fn reclaim_left(&mut self) {
        let last = self.rules.last_version.map(Box::new);
        let is_reclaimed = |layer: &Layer| layer.left_by.is_some() && layer.left_by == last;
        for subject in self.subjects_with(is_reclaimed) {
            self.edit_layers(&subject, |_, layer| layer.is_left &= !is_reclaimed(layer));
        }
    }

    /// The subjects that this rollback has yet to bring back. A folder comes before what is in it.
    pub(crate) fn with_snapshots(&self) -> Vec<Rc<Subject>> {
        let is_due = |subject: &&Rc<Subject>| {
            self.snapshot(subject).is_some() && !self.restored.contains_key(*subject)
        };
        let mut subjects = Vec::from_iter(self.log.snapshots.keys().filter(is_due).cloned());
        subjects.sort();
        subjects
    }

    /// What the subject holds, or would hold by now if this run did not only look.
    pub(crate) fn look(&self, subject: &Subject) -> Result<Found> {
        match (self.restored.get(subject), subject.path()) {
            (Some(restored), _) if self.rules.only_looks => Ok(restored.clone()),
            (_, Some(path)) => Ok(disk::look(path)?.0),
            (_, None) => Ok(Held::Unknown.into()),
        }
    }

    /// The subject's snapshot, unless someone else has had a hand in the subject since. The file of
    /// a `once` step gets its own data back even then.
    pub(crate) fn snapshot_to_restore(
        &mut self,
        subject: &Subject,
        wishes: &Wishes,
    ) -> Result<Option<Snapshot>> {
        if subject.path().and_then(|path| self.places.subject(path)).as_ref() != Some(subject) {
            return Ok(None);
        }
        let Some(snapshot) = self.snapshot(subject) else { return Ok(None) };
        let layers = self.log.layers(subject);
        // A nested bundle that goes back too checks its files at its turn.
        let is_rolled_back = |layer: &Layer| {
            let nesting = self.position_of_nesting(layer).map(|at| &self.roster.members[at]);
            self.writer(layer).run == self.rules.run
                || !self.writer(layer).runs_once && nesting.is_some_and(|step| step.is_news)
        };
        let of_others = |layers: &[Layer]| {
            let others = layers.iter().filter(|layer| !is_rolled_back(layer));
            Vec::from_iter(others.map(|layer| (layer.writer, layer.after.held.clone())))
        };
        let now = self.look(subject)?.held;
        let is_new_side_effect =
            |layer: &Layer| layer.is_side_effect && !snapshot.layers.contains(layer);
        let is_only_ours = layers.iter().any(|layer| layer.how == How::Whole)
            || !layers.iter().any(is_new_side_effect);
        let mut edits = layers.iter().rev().take_while(|layer| layer.how != How::Whole);
        let has_foreign_text = edits.any(|edit| {
            let before = edit.held_before();
            !edit.follows && matches!(before, Held::File(_)) && !snapshot.has_seen(before)
        });
        let is_intact = snapshot.has_seen(&now)
            || is_only_ours
                && !has_foreign_text
                && layers.last().is_some_and(|top| top.has_left(&now));
        let Original { found, copy, .. } = &snapshot.original;
        let has_content =
            copy.is_some() || found.held == now || !matches!(found.held, Held::File(_));
        let is_wanted = has_content
            && (is_intact || self.once_step_of(subject, wishes).is_some())
            && of_others(layers).iter().all(|layer| of_others(&snapshot.layers).contains(layer));
        Ok(is_wanted.then(|| snapshot.clone()))
    }

    pub(crate) fn note_restored(&mut self, subject: &Rc<Subject>, snapshot: Snapshot) {
        self.restored.insert(subject.clone(), snapshot.original.found);
        self.replace(subject, snapshot.layers);
    }

    /// The subjects that may hold someone's work.
    pub(crate) fn touched_by_others(&self) -> Vec<Rc<Subject>> {
        let is_left = |layer: &Layer| layer.is_left && self.writer(layer).run == self.rules.run;
        [self.subjects_with(is_left), self.with_snapshots()].concat()
    }

    /// Of `subjects`, the changed files of `once` steps are their users', and no step of this run
    /// writes them.
    pub(crate) fn spare(&mut self, subjects: &[Rc<Subject>], wishes: &Wishes) -> Result<()> {
        for subject in subjects {
            let owner = self.once_step_of(subject, wishes);
            let Some(owner) = owner.filter(|_| self.places.is_reachable(subject)) else { continue };
            let mut layers = self.log.layers(subject).to_vec();
            let is_own = |top: &&mut Layer| self.writer(top).run == self.rules.run;
            let Some(top) = layers.last_mut().filter(is_own) else { continue };
            let now = self.look(subject)?.held;
            let is_edited = !top.has_left(&now) && matches!(now, Held::File(_));
            let has_stayed =
                top.is_left && self.writer(top).step == self.roster.members[owner.0].id;
            if is_edited && (has_stayed || self.restored.contains_key(subject)) {
                top.is_left = false;
                top.heir = Some(owner);
                // An earlier release did not record what the step wrote, and other steps go by that.
                if let (Held::Unknown, Some(wish)) = (&top.after.held, wishes.at(subject).last()) {
                    top.after.held = wish.held.clone();
                }
                self.set(subject, layers);
                self.spared.insert(subject.clone());
            }
        }
        Ok(())
    }

    fn snapshot(&self, subject: &Subject) -> Option<&Snapshot> {
        let is_due = |snapshot: &&Snapshot| snapshot.returns_to == Some(self.rules.version);
        let first = self.log.snapshots(subject).iter().find(is_due);
        first.filter(|snapshot| self.rules.is_rollback && !snapshot.is_drift)
    }

    /// The part that writes the subject last, if it runs once.
    fn once_step_of(&self, subject: &Subject, wishes: &Wishes) -> Option<Turn> {
        let last = wishes.at(subject).last()?.turn;
        self.roster.members[last.0].runs_once.then_some(last)
    }
}
