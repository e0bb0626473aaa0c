//! Entering a write before it is made, and confirming a part's claims once it is done.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use bootpack_bundle::{Digest, TreeEntry};

use super::kept;
use super::layer::{self, Layer, Original, Subject, Turn, default_rights};
use super::record::Claims;
use crate::disk::{self, Found, Held, Metadata, Rights};
use crate::effects::{How, Named, Reach, Setting, Target, Write};
use crate::owed::Debt;

/// A change that a step is about to make to a path.
pub struct Edit {
    pub how: How,
    /// What the path will hold.
    pub held: Held,
    pub(crate) metadata: Metadata,
    /// The settings that a block will hold.
    pub settings: BTreeSet<Digest>,
}

impl Edit {
    pub(crate) fn new(how: How, held: Held) -> Self {
        Self { how, held, metadata: Metadata::UNSET, settings: BTreeSet::new() }
    }

    pub(crate) fn whole(held: Held) -> Self {
        Self::new(How::Whole, held)
    }

    pub(crate) fn attributes() -> Self {
        Self::new(How::Attributes, Held::Unknown)
    }

    pub(crate) fn with(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }
}

impl Claims {
    /// Enters the edits and the folders that they need, and keeps what they replace. Returns the
    /// scripts whose changes to those paths will be lost.
    pub(crate) fn enter(
        &mut self,
        turn: Turn,
        edits: impl IntoIterator<Item = (PathBuf, Edit)>,
    ) -> Result<Vec<Debt>> {
        let mut debts = Vec::new();
        let mut replaces = false;
        let mut last_folder = PathBuf::new();
        for (path, edit) in edits {
            let folder = path.parent().unwrap_or(&path);
            if edit.held != Held::Absent && folder.as_os_str() != last_folder.as_os_str() {
                last_folder = folder.to_owned();
                self.enter_missing_folders(turn, folder)?;
            }
            let failed = || format!("cannot keep what {} holds", path.display());
            replaces |= self.enter_one(turn, &path, edit, &mut debts).with_context(failed)?;
        }
        self.places.forget_folders();
        let saved = self.save(replaces);
        // A boot goes on without the record, since the step that frees the disk may be yet to come.
        let is_needed = self.rules.is_live || replaces && self.keeps_for_good(turn);
        if is_needed { saved.map(|()| debts) } else { Ok(debts) }
    }

    /// Call this before a step changes a unit's or a package's setting.
    pub(crate) fn enter_setting(
        &mut self,
        turn: Turn,
        (setting, name): (Setting, &str),
        before: Option<&str>,
        after: &str,
    ) -> Result<()> {
        let subject = Rc::new(Subject::Setting(setting, name.to_owned()));
        let value = |text: &str| Found::from(Held::Value(text.to_owned()));
        let mut layer =
            Layer::new(self.roster.writer(turn), How::Whole, Named::default(), value(after));
        layer.before = before.map(value).and_then(Original::without_copy);
        layer.follows = true;
        let mut layers = self.log.layers(&subject).to_vec();
        layers.push(layer);
        self.remove_own_below(turn, &mut layers);
        self.set(&subject, layers);
        self.save(true)
    }

    /// Notes that the part has found one of its writes in place, or has made it.
    fn hold(&mut self, turn: Turn, write: &Write) {
        let Some(subject) = self.subject(&write.target) else { return };
        let layers = self.log.layers(&subject);
        if layers.iter().any(|layer| self.turn_of(layer) == Some(turn)) {
            return self.take_over(turn, &subject, write.named);
        }
        if subject.path().is_some_and(|path| self.covered.contains(path))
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
        layer.follows = top.is_some_and(|top| top.held == found.held);
        layer.before = Original::without_copy(found);
        layer.was_in_place = true;
        let layers = [self.log.layers(&subject), &[layer]].concat();
        self.set(&subject, layers);
    }

    /// [`Self::hold`] for an entry of a tree.
    pub(crate) fn hold_entry(&mut self, turn: Turn, top: &Path, entry: &TreeEntry) {
        self.hold(turn, &Write::entry(top, entry, self.roster.part(turn).named));
    }

    /// Call this once the part is done. Returns the paths that should have other rights, because
    /// someone has changed those that we gave them, or because the step no longer names them.
    pub(crate) fn confirm(&mut self, turn: Turn) -> Vec<(PathBuf, Rights)> {
        self.places.forget_folders();
        let part = self.roster.part(turn);
        let named = part.named;
        for write in part.writes.clone() {
            self.hold(turn, &write);
        }
        let mut wrong = Vec::new();
        for subject in self.subjects_of(turn) {
            self.take_over(turn, &subject, named);
            wrong.extend(self.check_rights(turn, &subject));
        }
        wrong
    }

    /// Call this after the paths from [`Self::confirm`] have been given their rights.
    pub(crate) fn confirmed(&mut self, corrected: &[(PathBuf, Rights)]) {
        for (path, rights) in corrected {
            if let Some(subject) = self.subject(&Target::Path(path.clone())) {
                let mut layers = self.log.layers(&subject).to_vec();
                layers.iter_mut().for_each(|layer| layer.unnamed = Named::default());
                layers.last_mut().into_iter().for_each(|top| top.after.rights = Some(*rights));
                self.log.set(&subject, layers);
            }
        }
        // What cannot be saved now is saved at the end of the run, which reports a failure.
        let _ = self.save(false);
    }

    /// What [`Self::enter`] would return, for a step at this position that replaces these paths.
    pub fn scripts_that_changed(&mut self, position: usize, paths: &[PathBuf]) -> Vec<Debt> {
        let subjects = Vec::from_iter(paths.iter().filter_map(|path| self.places.subject(path)));
        let layers = subjects.iter().flat_map(|subject| self.log.layers(subject));
        layers.filter_map(|layer| self.script_to_repeat(position, layer)).collect()
    }

    /// The later script that has to make its change again once the layer is lost. A boot runs it anyway.
    fn script_to_repeat(&self, position: usize, layer: &Layer) -> Option<Debt> {
        let (its, _) = self.turn_of(layer).filter(|(its, _)| *its > position)?;
        let is_owed = self.rules.is_live && layer.how == How::Unclaimed && self.would_redo(layer);
        is_owed.then(|| Debt::Step(self.roster.members[its].id.clone()))
    }

    /// The later step whose nested bundle has to write the layer's path again. A boot runs it anyway.
    fn nesting_to_repeat(&self, position: usize, layer: &Layer) -> Option<Debt> {
        let its = self.position_of_nesting(layer).filter(|its| *its > position)?;
        let member = &self.roster.members[its];
        (self.rules.is_live && !member.is_finished).then(|| Debt::Step(member.id.clone()))
    }

    fn enter_missing_folders(&mut self, turn: Turn, folder: &Path) -> Result<()> {
        for missing in folder.ancestors().take_while(|above| above.symlink_metadata().is_err()) {
            if self.own_layer(turn, missing).is_some_and(|layer| layer.is_fresh) {
                break;
            }
            self.enter_one(turn, missing, Edit::whole(Held::Folder), &mut Vec::new())?;
        }
        Ok(())
    }

    /// Returns whether there is something at the path.
    fn enter_one(
        &mut self,
        turn: Turn,
        path: &Path,
        edit: Edit,
        debts: &mut Vec<Debt>,
    ) -> Result<bool> {
        let Some(subject) = self.subject(&Target::Path(path.to_owned())) else { return Ok(false) };
        let mut layers = self.log.layers(&subject).to_vec();
        let (now, file) = match edit.how {
            How::Attributes if layers.last().is_none_or(|top| top.after.held == Held::Unknown) => {
                (disk::glance(path), None)
            }
            _ => disk::look(path)?,
        };
        let top = layers.last();
        let is_foreign =
            top.is_some_and(|top| !top.has_left(&now.held) && *top.held_before() != now.held);
        let held = if edit.how == How::Attributes { now.held.clone() } else { edit.held };
        let known_rights =
            top.filter(|top| top.how != How::Attributes).and_then(|top| top.after.rights);
        let is_restoring = self.rules.is_rollback && matches!(held, Held::File(_));
        let removed_rights = top.and_then(|top| top.removed_rights).filter(|_| is_restoring);
        let rights = known_rights
            .or(now.rights)
            .or(removed_rights)
            .unwrap_or(default_rights(held == Held::Folder));
        let rights = (held != Held::Absent).then(|| edit.metadata.over(rights));
        let named = if held == Held::Folder && edit.metadata.mode.is_none() {
            Named { mode: false, ..self.roster.part(turn).named }
        } else {
            self.roster.part(turn).named
        };
        let mut layer =
            Layer::new(self.roster.writer(turn), edit.how, named, Found { held, rights });
        layer.follows = top.is_some_and(|top| top.after.held == now.held);
        layer.before = Original::without_copy(now.clone());
        let removes_a_file = layer.after.held == Held::Absent && matches!(now.held, Held::File(_));
        layer.removed_rights = now.rights.filter(|_| removes_a_file);
        layer.is_fresh = true;
        layer.settings = edit.settings;

        debts.extend(layers.iter().filter_map(|below| self.nesting_to_repeat(turn.0, below)));
        let was_entered = layer.clone();
        while let Some(below) = layers.pop_if(|below| self.absorbs(turn, &layer, below)) {
            debts.extend(self.script_to_repeat(turn.0, &below));
            layer.unnamed =
                layer.unnamed.or(below.unnamed).or(self.unnamed_by(turn, &below, named));
            layer.settings.extend(below.settings);
            layer.displaced.splice(..0, below.displaced);
            layer.before = below.before;
            layer.follows = below.follows;
            layer.was_in_place = below.was_in_place;
            layer.earlier = (!is_foreign).then(|| Box::new(now.held.clone()));
        }
        let loses_something = now.held != layer.after.held && !matches!(layer.how, How::Block(_));
        if is_foreign && layer.how == How::Edit {
            // Taking the edit back must leave the other change in the file.
            layer = Layer { displaced: layer.displaced, ..was_entered };
        }
        if loses_something
            && layer.before.as_ref().is_some_and(|before| before.found.held == now.held)
        {
            let is_lasting = self.keeps_for_good(turn);
            layer
                .before
                .iter_mut()
                .try_for_each(|before| self.keep(before, path, file.as_ref(), is_lasting))?;
        } else if loses_something && is_foreign {
            self.displace(&mut layer, &now, path, file.as_ref())?;
        }
        layers.push(layer);
        self.remove_own_below(turn, &mut layers);
        self.set(&subject, layers);
        Ok(now.held != Held::Absent)
    }

    /// Keeps what someone else has made of the layer's path.
    pub(super) fn displace(
        &self,
        layer: &mut Layer,
        now: &Found,
        path: &Path,
        file: Option<&File>,
    ) -> Result<()> {
        let Some(mut theirs) = Original::without_copy(now.clone()) else { return Ok(()) };
        self.keep(&mut theirs, path, file, false)?;
        // A file that is put right at every boot must not pile up copies. The first is what a rollback needs.
        layer.displaced.retain(|other| other.copy.is_some());
        let is_third =
            layer.displaced.iter().filter(|other| other.kept_for == theirs.kept_for).count() > 1;
        layer.displaced.pop_if(|_| is_third);
        layer.displaced.push(*theirs);
        Ok(())
    }

    /// Whether a new layer takes the place of the one below it, and inherits its original.
    fn absorbs(&self, turn: Turn, new: &Layer, below: &Layer) -> bool {
        match new.how {
            How::Whole => self.is_ours(below) && self.turn_of(below).is_none_or(|its| its >= turn),
            _ => self.turn_of(below) == Some(turn) && below.how == new.how,
        }
    }

    /// A part has one layer of each sort on a subject, however often it writes.
    fn remove_own_below(&self, turn: Turn, layers: &mut Vec<Layer>) {
        while let Some((top, below)) = layers.split_last()
            && let Some(at) =
                below.iter().position(|old| self.turn_of(old) == Some(turn) && old.how == top.how)
        {
            // What the top layer replaced has the part's own earlier text in it, so an undo has to
            // go further down, and have the edits made again.
            let between = &below[at + 1..];
            let is_edit_of_own =
                |edit: &Layer| edit.how == How::Edit && edit.follows && self.would_redo(edit);
            let is_tainted =
                top.how == How::Whole && !between.is_empty() && between.iter().all(is_edit_of_own);
            let settings = layer::remove(layers, at).settings;
            let Some(top) = layers.last_mut() else { return };
            top.settings.extend(&settings);
            top.before.iter_mut().filter(|_| is_tainted).for_each(|before| before.copy = None);
        }
    }

    /// Whether originals are kept for as long as the part's claims last.
    fn keeps_for_good(&self, turn: Turn) -> bool {
        let is_option = self.log.writers[&self.roster.writer(turn)].is_option();
        is_option || self.rules.prunes && !self.rules.is_bake
    }

    fn keep(
        &self,
        original: &mut Original,
        path: &Path,
        file: Option<&File>,
        is_lasting: bool,
    ) -> Result<()> {
        let serves_rollback =
            !self.rules.is_bake && (self.rules.is_live || self.rules.last_version.is_some());
        let is_folder = original.found.held == Held::Folder;
        if original.copy.is_some()
            || !(is_lasting || serves_rollback)
            || !(is_folder || file.is_some())
        {
            return Ok(());
        }
        let name = format!("{}{:016x}", self.copy_prefix(), fastrand::u64(..));
        let copy = self.log.folder.join(&name);
        self.log.make_folder()?;
        file.map_or_else(|| kept::copy_folder(path, &copy), |file| kept::copy_file(file, &copy))?;
        original.copy = Some(name);
        original.kept_for = (!is_lasting).then_some(self.rules.version);
        Ok(())
    }

    /// The attributes that a layer of an earlier version set, and that the part does not.
    fn unnamed_by(&self, turn: Turn, layer: &Layer, named: Named) -> Named {
        let is_outdated = layer.heir == Some(turn) || self.turn_of(layer).is_none();
        if is_outdated { layer.named.without(named) } else { Named::default() }
    }

    /// Puts the part's name on the layers that it has from an earlier version of the bundle.
    fn take_over(&mut self, turn: Turn, subject: &Rc<Subject>, named: Named) {
        let writer = self.roster.writer(turn);
        let is_inherited = |layer: &Layer| {
            self.turn_of(layer) == Some(turn) && (layer.writer != writer || layer.heir.is_some())
        };
        if !self.log.layers(subject).iter().any(is_inherited) {
            return;
        }
        let renamed = self.log.layers(subject).iter().map(|layer| match is_inherited(layer) {
            // A folder that was only made on the way to a file has no mode of the step's.
            true if layer.after.held == Held::Folder && !self.writes(turn, subject) => {
                Layer { writer, heir: None, ..layer.clone() }
            }
            true => Layer {
                writer,
                heir: None,
                named,
                unnamed: self.unnamed_by(turn, layer, named),
                ..layer.clone()
            },
            false => layer.clone(),
        });
        let renamed = renamed.collect();
        self.log.set(subject, renamed);
    }

    pub(super) fn writes(&self, turn: Turn, subject: &Subject) -> bool {
        let part = self.roster.part(turn);
        let top = part.packed.as_ref().map(|tree| tree.destination.as_str());
        top.zip(subject.path()).is_some_and(|(top, path)| path.starts_with(top))
            || part.writes.iter().any(|write| write.as_path() == subject.path())
    }

    /// Also notes whether the subject is as its claim says, for [`Self::settle`].
    fn check_rights(&mut self, turn: Turn, subject: &Rc<Subject>) -> Option<(PathBuf, Rights)> {
        let path = subject.path()?;
        let layers = self.log.layers(subject);
        let is_own = |layer: &&Layer| self.turn_of(layer) == Some(turn);
        let own = layers.iter().rfind(is_own).filter(|_| !self.spared.contains(subject))?;
        let top = layers.last()?;
        let is_on_top = is_own(&top);
        let is_shared = matches!(own.how, How::Edit | How::Block(_));
        let is_edited_since =
            is_shared && disk::look(path).is_ok_and(|(now, _)| now.held != top.after.held);
        if !is_edited_since || top.after.held == Held::Unknown {
            self.verified.insert(subject.clone(), turn.0);
        }
        let now = disk::glance(path).rights?;
        let mut wanted = now;
        let is_whole_file = own.how == How::Whole && matches!(top.after.held, Held::File(_));
        let is_guessed = own.is_fresh && own.earlier.is_none() && own.displaced.is_empty();
        let is_checked = is_whole_file && !is_guessed && !self.covered.contains(path);
        if let Some(given) =
            top.after.rights.filter(|_| is_checked && self.reach(turn) != Reach::Code)
        {
            // Whoever has closed the file further had a reason.
            let mode = if own.named.mode || now.0 & !given.0 == 0 { now.0 } else { given.0 };
            let owner = if own.named.owner { now.1 } else { given.1 };
            let group = if own.named.group { now.2 } else { given.2 };
            wanted = Rights(mode, owner, group);
        }
        for layer in layers.iter().rev().filter(|layer| self.turn_of(layer) == Some(turn)) {
            wanted = layer.reset(layer.unnamed, wanted);
        }
        if wanted != now && !matches!(top.after.held, Held::Link(_)) {
            return Some((path.to_owned(), wanted));
        }
        if is_on_top && top.after.rights != Some(now) {
            let mut layers = layers.to_vec();
            layers.last_mut()?.after.rights = Some(now);
            self.log.set(subject, layers);
        }
        None
    }

    pub(super) fn reach(&self, turn: Turn) -> Reach {
        self.roster.members[turn.0].effects.reach
    }
}
