//! Entering a write before it is made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use bootpack_bundle::Digest;

use super::layer::{
    Layer, Original, Subject, Turn, default_rights, inherited, remove_layer, repeats_an_edit,
};
use super::record::Claims;
use super::snapshots::Loss;
use crate::disk::{self, Found, Held, Metadata};
use crate::effects::{How, Named, Setting};
use crate::owed::Debt;

/// Past this many claims, those that are optional would take too much memory.
const MOST_CLAIMS: usize = 500_000;

/// A change that a step is about to make to a path.
pub struct Edit {
    pub how: How,
    /// What the path will hold.
    pub held: Held,
    pub(crate) metadata: Metadata,
    /// The settings that a block will hold.
    pub settings: BTreeSet<Digest>,
    /// Whether it only makes a folder on the way to the step's path. The step names no rights for that.
    pub(crate) is_on_the_way: bool,
}

impl Edit {
    pub(crate) fn new(how: How, held: Held) -> Self {
        Self {
            how,
            held,
            metadata: Metadata::UNSET,
            settings: BTreeSet::new(),
            is_on_the_way: false,
        }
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
    /// steps whose changes to those paths will be lost.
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
                debts.extend(self.removal_to_repeat(turn, folder));
                self.enter_missing_folders(turn, folder)?;
            }
            let failed = || format!("cannot keep what {} holds", path.display());
            debts.extend(self.steps_to_repeat(turn.0, &path, &edit.how));
            replaces |= self.enter_one(turn, &path, edit).with_context(failed)?;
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

    /// Whether the part enters the paths that only show when it runs, of which there can be any
    /// number. That pays only where they may be taken back.
    pub(crate) fn enters_all(&self, turn: Turn) -> bool {
        let has_news = || self.roster.members.iter().any(|member| member.is_news);
        (self.rules.returns_to.is_some() || self.keeps_for_good(turn))
            && (self.rules.is_live || has_news())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.log.claims.len() >= MOST_CLAIMS
    }

    /// The later steps that have to do their work on the path again, once the step at this position
    /// has written it. A boot runs them anyway.
    pub fn steps_to_repeat(&mut self, position: usize, path: &Path, how: &How) -> Vec<Debt> {
        let Some(subject) = self.subject_at(path).filter(|_| self.rules.is_live) else {
            return Vec::new();
        };
        let is_due = |its: &usize| *its > position && !self.roster.members[*its].is_finished;
        let id = |its: usize| self.roster.members[its].id.clone();
        let mut debts = Vec::new();
        for layer in self.log.layers(&subject) {
            let is_lost =
                *how == How::Whole && layer.how == How::Unclaimed && self.would_redo(layer);
            let script = self.turn_of(layer).filter(|_| is_lost).map(|turn| turn.0).filter(is_due);
            let nesting = self.position_of_nesting(layer).filter(is_due);
            debts.extend(script.or(nesting).map(id).map(Debt::Step));
            debts.extend(script.map(id).map(Debt::Commands));
        }
        debts
    }

    fn enter_missing_folders(&mut self, turn: Turn, folder: &Path) -> Result<()> {
        for missing in folder.ancestors().take_while(|above| above.symlink_metadata().is_err()) {
            if self.own_layer(turn, missing).is_some_and(|layer| layer.is_guessed) {
                break;
            }
            self.enter_one(
                turn,
                missing,
                Edit { is_on_the_way: true, ..Edit::whole(Held::Folder) },
            )?;
        }
        Ok(())
    }

    /// The finished step whose change to the path a write of the whole file takes away.
    pub(crate) fn finished_editor(&mut self, turn: Turn, path: &Path) -> Option<String> {
        let subject = self.subject_at(path)?;
        let edits = self.log.layers(&subject).iter().filter(|layer| layer.how != How::Attributes);
        let turns =
            edits.filter(|layer| !layer.is_side_effect).filter_map(|layer| self.turn_of(layer));
        let mut later = turns.filter(|its| *its > turn).map(|its| &self.roster.members[its.0]);
        later.find(|step| step.is_finished).map(|step| step.id.clone())
    }

    /// Returns whether there is something at the path.
    fn enter_one(&mut self, turn: Turn, path: &Path, edit: Edit) -> Result<bool> {
        let Some(subject) = self.subject_at(path) else { return Ok(false) };
        let mut layers = self.log.layers(&subject).to_vec();
        let (now, file) = match edit.how {
            How::Attributes if layers.last().is_none_or(|top| top.after.held == Held::Unknown) => {
                (disk::glance(path), None)
            }
            _ => disk::look(path)?,
        };
        if let Some(folder) =
            subject.path().filter(|_| now.held == Held::Folder && edit.held == Held::Absent)
        {
            self.snapshot_rights_inside(folder)?;
        }
        let is_foreign = layers
            .last()
            .is_some_and(|top| !top.has_left(&now.held) && *top.held_before() != now.held);
        let mut layer = self.layer_for(turn, &subject, edit, &now);
        let was_entered = layer.clone();
        while self.absorbs(turn, &layer, &layers)
            && let Some(below) = layers.pop()
        {
            let unnamed = self.unnamed_by(&below, layer.named);
            layer.unnamed = layer.unnamed.or(below.unnamed.without(layer.named)).or(unnamed);
            if self.turn_of(&below) > Some(turn) {
                layer.borrowed = layer.borrowed.or(below.named.without(layer.named));
            }
            layer.settings.extend(below.settings);
            layer.before = below.before;
            layer.follows = below.follows;
            layer.was_in_place = below.was_in_place;
            layer.added_since = below.added_since;
            layer.earlier = (!is_foreign).then(|| Box::new(now.held.clone()));
            layer.is_guessed = false;
        }
        if is_foreign && layer.how == How::Edit {
            // Taking the edit back must leave the other change in the file.
            layer = was_entered.clone();
        }
        if now.held != layer.after.held && !matches!(layer.how, How::Block(_)) {
            let is_lasting = self.keeps_for_good(turn);
            match layer.before.as_mut().filter(|before| before.found.held == now.held) {
                Some(before) => self.keep(before, path, file.as_ref(), is_lasting)?,
                None => self.take_snapshot(&subject, &now, file.as_ref(), Loss::Write(&layer))?,
            }
        } else if layer.how == How::Whole && layer.before != was_entered.before {
            // The layer has an older original, so it does not know the rights that go now.
            self.take_snapshot(&subject, &now, None, Loss::Rights)?;
        }
        layers.push(layer);
        self.remove_own_below(turn, &mut layers);
        self.set(&subject, layers);
        Ok(now.held != Held::Absent)
    }

    /// The layer of an edit that is made on top of all others.
    fn layer_for(&self, turn: Turn, subject: &Subject, edit: Edit, now: &Found) -> Layer {
        let top = self.log.layers(subject).last();
        let is_attributes = edit.how == How::Attributes;
        let may_set_mode = edit.metadata.mode.is_some() || edit.held == Held::Pending;
        let held = if is_attributes { now.held.clone() } else { edit.held };
        let known = top.filter(|top| top.how != How::Attributes).and_then(|top| top.after.rights);
        let had = known.or(now.rights).unwrap_or(default_rights(held == Held::Folder));
        let rights = edit.metadata.over(had);
        let mut named =
            if edit.is_on_the_way { Named::default() } else { self.roster.part(turn).named };
        named.mode &= held != Held::Folder || may_set_mode;
        // A new owner takes the set-id bits away, although the step names no mode.
        named.mode |= is_attributes && rights.0 != had.0;
        let after = Found { rights: (held != Held::Absent).then_some(rights), held };
        let mut layer = Layer::new(self.roster.writer(turn), edit.how, named, after);
        layer.begin_on(top, now.clone());
        layer.is_guessed = true;
        layer.settings = edit.settings;
        if self.roster.declared(turn, subject).is_none() {
            layer.added_since = self.rules.returns_to.map(Box::new);
        }
        layer
    }

    /// Whether a new layer takes the place of the one below it, and inherits its original.
    fn absorbs(&self, turn: Turn, new: &Layer, layers: &[Layer]) -> bool {
        let Some(below) = layers.last() else { return false };
        match new.how {
            How::Whole if repeats_an_edit(layers) => true,
            How::Whole => self.is_ours(below) && self.turn_of(below).is_none_or(|its| its >= turn),
            _ => self.turn_of(below) == Some(turn) && below.how == new.how,
        }
    }

    /// The position of the part's older layer whose place the top one takes. An edit keeps the one
    /// below the write of a later step or another bundle, which has the text that the edit was meant for.
    fn superseded(&self, turn: Turn, layers: &[Layer]) -> Option<usize> {
        let (top, below) = layers.split_last()?;
        let hides_edit = |layer: &Layer| {
            let is_of_earlier_step =
                self.is_ours(layer) && self.place_in_order(layer) <= Some(turn);
            top.how == How::Edit && layer.how == How::Whole && !is_of_earlier_step
        };
        let first = below.iter().rposition(hides_edit).unwrap_or(0);
        (first..below.len())
            .find(|&at| self.turn_of(&below[at]) == Some(turn) && below[at].how == top.how)
    }

    /// A part's layers do not pile up, however often it writes.
    fn remove_own_below(&self, turn: Turn, layers: &mut Vec<Layer>) {
        while let Some(at) = self.superseded(turn, layers)
            && let Some((top, below)) = layers.split_last()
        {
            // The edits in between were made to the part's own earlier text, so an undo has to go
            // below them all, and have them made again.
            let between = &below[at + 1..];
            let is_redone = |edit: &Layer| {
                self.would_redo(edit) || self.is_outer(edit) && !self.writer(edit).runs_once
            };
            let is_edit_of_own =
                |edit: &Layer| edit.how == How::Edit && edit.follows && is_redone(edit);
            let is_tainted =
                top.how == How::Whole && !between.is_empty() && between.iter().all(is_edit_of_own);
            let unnamed = self.unnamed_by(&below[at], top.named);
            let handed_down = unnamed.or(inherited(below[at].named, between));
            if let [old, .., top] = &mut layers[at..] {
                // A mode or owner that the old layer gave was not there before the part came.
                if let Some(rights) = top.rights_before_mut() {
                    *rights = old.reset(handed_down, *rights);
                }
                top.unnamed = top.unnamed.or(unnamed);
                top.settings.extend(&old.settings);
            }
            remove_layer(layers, at);
            for layer in layers[at + 1..].iter_mut().filter(|_| is_tainted) {
                layer.forget_original();
            }
        }
    }
}
