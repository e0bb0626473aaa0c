//! Confirming a part's claims once it is done, also on what it has found in place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bootpack_bundle::{Mode, TreeEntry};
use foldhash::HashSet;

use super::layer::{Layer, Subject, Turn, inherited};
use super::record::Claims;
use crate::disk::{self, Found, Held, Rights};
use crate::effects::{How, Named, Reach, Write};

/// What a part has just seen to be as [`Claims::as_made`] says, and so need not look at again.
pub(crate) type Untouched = HashSet<Rc<Subject>>;

impl Claims {
    /// What the part has left at a path, if this very version of it made the path, and no other
    /// step has a layer there. That is so for nearly all entries of a tree.
    pub(crate) fn as_made(&mut self, turn: Turn, path: &Path) -> Option<(Rc<Subject>, Found)> {
        let (subject, layers) = self.log.claims.get_key_value(&self.places.subject(path)?)?;
        let [own] = &layers[..] else { return None };
        let is_plain = own.writer == self.roster.writer(turn)
            && self.turn_of(own) == Some(turn)
            && own.how == How::Whole
            && own.before.is_none()
            && own.heir.is_none()
            && own.unnamed == Named::default()
            && !self.spared.contains(subject);
        is_plain.then(|| (subject.clone(), own.after.clone()))
    }

    /// Stands for [`Self::confirm`], for a step that an earlier look has found in place.
    pub fn confirm_unseen(&mut self, position: usize) {
        for number in 0..self.roster.members[position].effects.parts.len() {
            let subjects = self.subjects_of((position, number));
            self.verified.extend(subjects.into_iter().map(|subject| (subject, position)));
        }
    }

    /// Call this once the part is done. Returns the paths that should have other rights, because
    /// someone has changed those that we gave them, or because the step no longer names them.
    pub(crate) fn confirm(&mut self, turn: Turn, untouched: Untouched) -> Vec<(PathBuf, Rights)> {
        self.places.forget_folders();
        for write in self.roster.part(turn).writes.clone() {
            self.hold(turn, &write);
        }
        let mut wrong = Vec::new();
        let mut subjects = self.subjects_of(turn);
        subjects.retain(|subject| !untouched.contains(subject));
        for subject in subjects {
            self.take_over(turn, &subject);
            wrong.extend(self.check_rights(turn, &subject));
        }
        self.verified.extend(untouched.into_iter().map(|subject| (subject, turn.0)));
        wrong
    }

    /// Call this after the paths from [`Self::confirm`] have been given their rights.
    pub(crate) fn confirmed(&mut self, turn: Turn, corrected: &[(PathBuf, Rights)]) {
        for (path, rights) in corrected {
            if let Some(subject) = self.subject_at(path) {
                self.note_rights(turn, &subject, Some(*rights));
            }
        }
        // What cannot be saved now is saved at the end of the run, which reports a failure.
        let _ = self.save(false);
    }

    /// [`Self::hold`] for an entry of a tree.
    pub(crate) fn hold_entry(&mut self, turn: Turn, top: &Path, entry: &TreeEntry) {
        self.hold(turn, &Write::entry(top, entry, self.roster.part(turn).named));
    }

    /// Notes that the part has found one of its writes in place, or has made it.
    fn hold(&mut self, turn: Turn, write: &Write) {
        let Some(subject) = self.subject(&write.target) else { return };
        let layers = self.log.layers(&subject);
        if layers.iter().any(|layer| self.turn_of(layer) == Some(turn))
            || subject.path().is_some_and(|path| self.covered.contains_key(path))
            || self.is_replaced_later(turn, &subject)
        {
            return;
        }
        let top = layers.last().map(|top| top.after.clone());
        let found = match subject.path().map(disk::glance) {
            // Another bundle's setting gets a second holder. Any other was the machine's own.
            None => top.clone().filter(|top| top.held == write.held),
            Some(now) if (now.held == Held::Absent) != (write.held == Held::Absent) => None,
            Some(now) if write.held == Held::Folder && now.held != Held::Folder => None,
            Some(now) if now.held != Held::Unknown => Some(now),
            Some(now) if write.held != Held::Unknown => {
                Some(Found { held: write.held.clone(), ..now })
            }
            Some(now) => Some(top.clone().unwrap_or(now)),
        };
        let Some(found) = found else { return };
        // A folder that was there before is not the step's own.
        let how = if found.held == Held::Folder { How::Attributes } else { write.how.clone() };
        let mut layer = Layer::new(self.roster.writer(turn), how, write.named, found.clone());
        layer.begin_on(layers.last(), found);
        layer.was_in_place = true;
        let layers = [self.log.layers(&subject), &[layer]].concat();
        self.set(&subject, layers);
    }

    /// The attributes that a layer of an earlier version set, and that the part does not.
    pub(super) fn unnamed_by(&self, layer: &Layer, named: Named) -> Named {
        let is_outdated = layer.heir.is_some() || self.turn_of(layer).is_none();
        // A script and a data file differ in the mode that they get if they name none.
        let has_other_default = layer
            .heir
            .is_some_and(|heir| (self.reach(heir) == Reach::Code) != self.writer(layer).runs_code);
        let set = Named { mode: layer.named.mode || has_other_default, ..layer.named };
        if is_outdated { set.without(named) } else { Named::default() }
    }

    /// The paths that lose a mode or owner, because the part no longer names it.
    pub(crate) fn losing_attributes(&self, turn: Turn) -> BTreeSet<PathBuf> {
        let named = self.roster.part(turn).named;
        let loses = |layer: &Layer| {
            let unnamed = layer.unnamed.or(self.unnamed_by(layer, named));
            self.turn_of(layer) == Some(turn)
                && layer.after.rights.is_some_and(|rights| layer.reset(unnamed, rights) != rights)
        };
        let subjects = self.subjects.get(&turn).into_iter().flatten();
        let losing = subjects.filter(|subject| self.log.layers(subject).iter().any(loses));
        losing.filter_map(|subject| subject.path()).map(Path::to_owned).collect()
    }

    /// Puts the part's name on the layers that it has from an earlier version of the bundle, and
    /// fills in what its programs have left.
    fn take_over(&mut self, turn: Turn, subject: &Rc<Subject>) {
        let writer = self.roster.writer(turn);
        self.edit_layers(subject, |claims, layer| {
            if claims.turn_of(layer) != Some(turn) {
                return;
            }
            // The folder that a dropped step removed may be there again, as its heir wants it.
            let is_remade = layer.heir.is_some() && layer.after.held == Held::Absent;
            let is_unknown =
                |path: &&Path| layer.after.held == Held::Pending || is_remade && path.is_dir();
            if let Some(path) = subject.path().filter(is_unknown) {
                layer.after = disk::look(path).map_or(Held::Unknown.into(), |(now, _)| now);
            }
            // A folder that was only made on the way to a file has no mode of the step's.
            let of_part =
                (layer.after.held != Held::Folder).then(|| claims.roster.part(turn).named);
            let is_inherited = layer.writer != writer || layer.heir.is_some();
            if is_inherited && let Some(named) = claims.roster.declared(turn, subject).or(of_part) {
                layer.unnamed = layer.unnamed.without(named).or(claims.unnamed_by(layer, named));
                layer.named = named;
            }
            layer.writer = writer;
            layer.heir = None;
        });
    }

    /// Also notes whether the subject is as its claim says, for [`Self::settle`].
    fn check_rights(&mut self, turn: Turn, subject: &Rc<Subject>) -> Option<(PathBuf, Rights)> {
        let path = subject.path()?;
        let layers = self.log.layers(subject);
        let own = layers.iter().rfind(|layer| self.turn_of(layer) == Some(turn));
        let own = own.filter(|_| !self.spared.contains(subject))?;
        let top = layers.last()?;
        let is_shared = matches!(own.how, How::Edit | How::Block(_));
        let is_edited_since =
            is_shared && disk::look(path).is_ok_and(|(now, _)| now.held != top.after.held);
        if !is_edited_since || top.after.held == Held::Unknown {
            self.verified.insert(subject.clone(), turn.0);
        }
        let is_own = |layer: &&Layer| self.turn_of(layer) == Some(turn);
        let has_unnamed = layers.iter().filter(is_own).any(|own| own.unnamed != Named::default());
        let Some(now) = disk::glance(path).rights else {
            if has_unnamed {
                self.note_rights(turn, subject, None);
            }
            return None;
        };
        let mut wanted = now;
        let is_whole_file = own.how == How::Whole && matches!(top.after.held, Held::File(_));
        let is_checked = is_whole_file && !own.is_guessed && !self.covered.contains_key(path);
        if let Some(given) = top.after.rights.filter(|_| is_checked) {
            // Whoever has closed the file further had a reason.
            let mode = if own.named.mode || now.0 & !given.0 == 0 { now.0 } else { given.0 };
            let owner = if own.named.owner { now.1 } else { given.1 };
            let group = if own.named.group { now.2 } else { given.2 };
            wanted = Rights(mode, owner, group);
        }
        for (at, layer) in layers.iter().enumerate().rev().filter(|(_, layer)| is_own(layer)) {
            let unnamed = inherited(layer.unnamed, &layers[at..]);
            wanted = layer.reset(unnamed, wanted);
            let is_like_new =
                unnamed.mode && layer.before.is_none() && layer.after.held != Held::Folder;
            let default_mode = self.roster.part(turn).default_mode.filter(|_| is_like_new);
            wanted.0 = default_mode.map_or(wanted.0, Mode::bits);
        }
        if wanted != now && !matches!(top.after.held, Held::Link(_)) {
            return self.places.is_direct(subject).then(|| (path.to_owned(), wanted));
        }
        let is_on_top = is_own(&top);
        if is_on_top && top.after.rights != Some(now) || has_unnamed {
            self.note_rights(turn, subject, is_on_top.then_some(now));
        }
        None
    }

    /// Notes that the part has no attribute left to put back, and which rights the path has.
    fn note_rights(&mut self, turn: Turn, subject: &Rc<Subject>, rights: Option<Rights>) {
        let mut layers = self.log.layers(subject).to_vec();
        for own in layers.iter_mut().filter(|layer| self.turn_of(layer) == Some(turn)) {
            own.unnamed = Named::default();
        }
        if let Some(top) = layers.last_mut() {
            top.after.rights = rights.or(top.after.rights);
        }
        self.log.set(subject, layers);
    }
}
