//! Taking snapshots for a rollback, and discarding them.
//!
//! Most of what a later bundle replaces is written again by the earlier bundle's steps. Of the
//! rest, such as edits, users' data and inherited owners, it takes a snapshot first.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::layer::{Layer, Original, Snapshot, Subject, default_rights};
use super::record::{Claims, Rules};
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
                    let copy = self.set_copy_aside(&snapshot.original);
                    unrestored.extend(copy.map(|copy| (subject.clone(), copy)));
                }
            }
            self.log.set_snapshots(&subject, snapshots);
        }
        unrestored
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
