//! What a rollback needs beyond taking back the claims that its bundle does not make.
//!
//! Most of what a later bundle replaces is written again by the earlier bundle's steps. Of the
//! rest, such as edits, users' data and inherited owners, it takes a snapshot first.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::layer::{Layer, Original, Snapshot, Subject, Turn, default_rights};
use super::record::{Claims, Rules};
use super::wishes::Wishes;
use crate::disk::{self, Found, Held, Rights};
use crate::effects::{How, Named};

/// How a path is about to change.
#[derive(Clone, Copy)]
pub(crate) enum Loss<'a> {
    /// This layer takes the place of what it holds.
    Write(&'a Layer),
    Undo,
    /// It only gets another mode or owner.
    Rights,
    /// It goes with its user, who may come back under another number. So it is only kept.
    Home,
}

impl Claims {
    /// Call this before the subject stops being as it is `now`.
    pub(crate) fn take_snapshot(
        &mut self,
        subject: &Rc<Subject>,
        now: &Found,
        file: Option<&File>,
        loss: Loss,
    ) -> Result<()> {
        let returns_to = self.rules.returns_to;
        let can_go_back = !self.rules.is_bake && (self.rules.is_live || returns_to.is_some());
        let Some(path) = subject.path().filter(|_| can_go_back && now.held != Held::Absent) else {
            return Ok(());
        };
        let layers = self.log.layers(subject);
        let is_changed = layers.last().is_some_and(|top| !top.has_left(&now.held));
        let new = if let Loss::Write(layer) = loss { Some(layer) } else { None };
        let loses_content = !matches!(loss, Loss::Rights);
        let holds_things =
            loses_content && now.held == Held::Folder && disk::entries(path).next().is_some();
        let is_replaced = new.is_some_and(|new| matches!(new.after.held, Held::File(_)));
        let whole = layers.iter().rfind(|layer| layer.how == How::Whole);
        let whole = whole.filter(|layer| !layer.is_left && layer.after.held != Held::Unknown);
        let is_users = |layer: &Layer| self.writer(layer).runs_once;
        let recurring =
            whole.filter(|layer| !is_users(layer) && !layers.last().is_some_and(is_users));
        let is_repeated = recurring.zip(new).is_some_and(|(old, new)| old.writer == new.writer);
        // A folder needs no copy, and what comes back inside it needs the folder.
        let unguarded = whole.filter(|layer| !self.writer(layer).is_guarded);
        let is_rewritable = unguarded.filter(|_| now.held != Held::Folder).is_some_and(|layer| {
            layer.has_left(&now.held)
                && has_inherited_rights(layer, now)
                && (is_replaced || has_own_rights(layer, now))
        });
        if !is_changed && !holds_things && (is_rewritable || is_repeated) {
            return Ok(());
        }
        // The first is what a rollback needs, and a file that is put right at every boot must not
        // pile up copies. So a second one is only for someone's change, and gives way to the next.
        let is_alike =
            |other: &Snapshot| other.run == self.rules.run && other.returns_to == returns_to;
        let mut snapshots = self.log.snapshots(subject).to_vec();
        let count = snapshots.iter().filter(|other| is_alike(other)).count();
        let needs_copy = loses_content && file.is_some() || holds_things;
        let is_same = |other: &Snapshot| is_alike(other) && other.original.found.held == now.held;
        // What a folder holds may have changed since it was copied.
        let is_stale = |other: &Snapshot| holds_things && other.original.copy.is_some();
        let mut known = snapshots.iter().position(|other| is_same(other) && !is_stale(other));
        if known.is_none() && (count == 0 || needs_copy && (is_changed || holds_things)) {
            snapshots.pop_if(|last| count > 1 && is_alike(last));
            known = Some(snapshots.len());
            snapshots.push(Snapshot {
                run: self.rules.run.clone(),
                returns_to,
                is_drift: is_changed && (is_replaced && recurring.is_some() || is_repeated)
                    || matches!(loss, Loss::Home),
                original: Original { found: now.clone(), copy: None, kept_for: None },
                layers: layers.to_vec(),
            });
        }
        if let Some(at) = known.filter(|_| needs_copy) {
            self.keep(&mut snapshots[at].original, path, file, true)?;
        }
        self.log.set_snapshots(subject, snapshots);
        self.save(needs_copy)
    }

    /// Call this before a program removes a link or folder that no step claims.
    pub(crate) fn snapshot_before_removal(&mut self, path: &Path, loss: Loss) -> Result<()> {
        let Some(subject) = self.subject_at(path) else { return Ok(()) };
        self.take_snapshot(&subject, &disk::look(path)?.0, None, loss)
    }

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

    /// Returns the paths that have lost someone's work to a bundle which this run has gone back
    /// from, each with the copy that is now kept for good.
    pub(super) fn discard_snapshots(&mut self) -> Vec<(Rc<Subject>, PathBuf)> {
        let Rules { run, version, returns_to, is_bake, .. } = self.rules.clone();
        let is_needed = |snapshot: &mut Snapshot| {
            !is_bake && (snapshot.run != run || snapshot.returns_to == returns_to)
        };
        let mut unrestored = Vec::new();
        for (subject, mut snapshots) in self.log.snapshots.clone() {
            let mut discarded = Vec::from_iter(snapshots.extract_if(.., |taken| !is_needed(taken)));
            if discarded.is_empty() {
                continue;
            }
            discarded.retain(|snapshot| snapshot.returns_to == Some(version));
            for snapshot in discarded.iter().skip(self.restored.contains_key(&subject).into()) {
                let is_in_place = |now: Found| {
                    now.held == snapshot.original.found.held && now.held != Held::Folder
                };
                if snapshot.holds_someones_work() && !self.look(&subject).is_ok_and(is_in_place) {
                    let copy = self.keep_for_good(&snapshot.original);
                    unrestored.extend(copy.map(|copy| (subject.clone(), copy)));
                }
            }
            self.log.set_snapshots(&subject, snapshots);
        }
        unrestored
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

/// Whether the attributes that the layer's step does not name are still those of the file it replaced.
fn has_inherited_rights(layer: &Layer, now: &Found) -> bool {
    let unnamed = Named::ALL.without(layer.named);
    !matches!((layer.held_before(), &now.held), (Held::File(_), Held::File(_)))
        || now.rights.is_none_or(|rights| layer.reset(unnamed, rights) == rights)
}

/// Whether the layer's step would give a new file these very rights.
fn has_own_rights(layer: &Layer, now: &Found) -> bool {
    let Some(Rights(mode, owner, group)) = now.rights else { return true };
    let default = default_rights(false);
    (layer.named.mode || mode == default.0 || matches!(now.held, Held::Link(_)))
        && (layer.named.owner || owner == default.1)
        && (layer.named.group || group == default.2)
}
