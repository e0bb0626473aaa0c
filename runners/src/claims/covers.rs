//! A path that a later step writes is that step's.
//!
//! A write is covered when later steps have overruled it, and their result is still there. It is then
//! left out, unless code that runs in between needs the path as it was at that point.

use std::path::Path;
use std::rc::Rc;

use super::entering::Edit;
use super::layer::{Layer, Subject, Turn, default_rights};
use super::record::Claims;
use crate::disk::{self, Held};
use crate::effects::{How, Named, Reach};

impl Claims {
    /// Whether the part leaves out this edit, although the path differs from it.
    pub(crate) fn covers(&mut self, turn: Turn, path: &Path, edit: &Edit) -> bool {
        let Some(subject) = self.subject_at(path) else { return false };
        let is_same = |own: &Layer| {
            let has_rights =
                own.after.rights.is_none_or(|rights| edit.metadata.over(rights) == rights);
            own.after.held == edit.held && own.how == edit.how && has_rights
        };
        let is_covered = self.spared.contains(&subject)
            || self.is_overruled(turn, &subject, is_same)
                && !self.hands_down(
                    turn,
                    &subject,
                    self.attributes_changed_by(turn, &subject, edit),
                )
                && !self.uncover(turn, &[&subject]);
        if is_covered {
            let paths = [path, subject.path().unwrap_or(path)];
            self.covered.extend(paths.map(|path| (path.to_owned(), turn)));
        }
        is_covered
    }

    /// [`Self::covers`] for a task, which gives way only to a step that is finished.
    pub(crate) fn spares(&mut self, turn: Turn, path: &Path) -> bool {
        let Some(subject) = self.subject_at(path) else { return false };
        let is_spared = self.spared.contains(&subject)
            || self.has_finished_layer(turn, &subject)
                && self.is_overruled(turn, &subject, |_| false);
        self.covered.extend(is_spared.then(|| (path.to_owned(), turn)));
        is_spared
    }

    /// Whether all of a task's part is left out: later steps have overruled some of its work, and the
    /// rest is as it left it. A boot takes each task as Ansible would, unless a finished step is in the way.
    pub(crate) fn covers_part(&mut self, turn: Turn) -> bool {
        if self.covers_part_inside(turn) {
            return true;
        }
        let mut subjects = self.subjects_of(turn);
        // A part that found its work done has no layer below that of a later step.
        for write in self.roster.part(turn).writes.clone() {
            let subject = self.subject(&write.target).filter(|subject| {
                !subjects.contains(subject) && self.later_layers(turn, subject).next().is_some()
            });
            subjects.extend(subject);
        }
        // A folder that was only made on the way to a file says nothing about the part's work.
        subjects.retain(|subject| {
            self.roster.declared(turn, subject).is_some()
                || !subject.path().is_some_and(Path::is_dir)
        });
        let (below, on_top): (Vec<_>, Vec<_>) =
            subjects.iter().partition(|subject| self.later_layers(turn, subject).next().is_some());
        let writer = self.roster.writer(turn);
        let is_same = |own: &Layer| {
            own.heir.is_none() && self.writer(own).identity == self.log.writers[&writer].identity
        };
        let is_intact = |subject: &&Rc<Subject>| {
            self.log.layers(subject).last().is_none_or(|top| is_there(top, top, subject))
        };
        let hands_down = |subject: &&Rc<Subject>| {
            let own = self.layer_of(turn, subject);
            own.is_some_and(|own| self.hands_down(turn, subject, own.decides()))
        };
        let is_overruled = !below.is_empty()
            && !below.iter().any(hands_down)
            && below.iter().all(|subject| self.is_overruled(turn, subject, is_same))
            && on_top.iter().all(is_intact);
        if !is_overruled || self.uncover(turn, &below) {
            return false;
        }
        let is_protected = below.iter().any(|subject| self.has_finished_layer(turn, subject));
        if self.rules.is_live || is_protected {
            let paths = below.iter().filter_map(|subject| subject.path());
            self.covered.extend(paths.map(|path| (path.to_owned(), turn)));
        }
        self.rules.is_live || is_protected
    }

    /// Whether this run has left out a write to the path, or to a folder that holds it.
    pub fn is_covered(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.covered.contains_key(above))
    }

    /// Whether the part itself has left out the path, or the folder that would have held it.
    pub(crate) fn has_left_out(&self, turn: Turn, path: &Path) -> bool {
        let is_own = |path: &Path| self.covered.get(path) == Some(&turn);
        let is_gone = |folder: &Path| {
            disk::glance(folder).held != Held::Folder || path.symlink_metadata().is_err()
        };
        is_own(path) || path.ancestors().any(|folder| is_own(folder) && is_gone(folder))
    }

    pub fn has_covered(&self) -> bool {
        !self.covered.is_empty()
    }

    /// Whether the edit only repeats what the part did before this run uncovered the path.
    pub(crate) fn is_repetition(&mut self, turn: Turn, path: &Path, edit: &Edit) -> bool {
        let subject = self.subject_at(path);
        let layers = subject.and_then(|subject| self.uncovered.get(&subject)).into_iter().flatten();
        layers
            .into_iter()
            .any(|(its, held)| *its == Some(turn) && (edit.how != How::Whole || *held == edit.held))
    }

    fn own_position(&self, turn: Turn, layers: &[Layer]) -> Option<usize> {
        layers
            .iter()
            .rposition(|layer| self.turn_of(layer) == Some(turn) && layer.how != How::Unclaimed)
    }

    fn layer_of(&self, turn: Turn, subject: &Subject) -> Option<&Layer> {
        let layers = self.log.layers(subject);
        self.own_position(turn, layers).map(|at| &layers[at])
    }

    /// The part's layer and those above it, if they lie as a boot would have left them.
    fn layers_in_order(&self, turn: Turn, subject: &Subject) -> Option<(&Layer, &[Layer])> {
        let layers = self.log.layers(subject);
        let (own, above) = layers[self.own_position(turn, layers)?..].split_first()?;
        let is_later = |layer: &Layer| self.place_in_order(layer) > Some(turn);
        // An earlier step's layer lies above if that step has done the part's work for it.
        let does_the_same =
            |layer: &Layer| self.turn_of(layer).is_some() && layer.after == own.after;
        above.iter().all(|layer| is_later(layer) || does_the_same(layer)).then_some((own, above))
    }

    /// Those of later parts that lie above the part's own layer, or anywhere if it has none.
    fn later_layers(&self, turn: Turn, subject: &Subject) -> impl Iterator<Item = (Turn, &Layer)> {
        let layers = if subject.path().is_some() { self.log.layers(subject) } else { &[] };
        let above = &layers[self.own_position(turn, layers).map_or(0, |own| own + 1)..];
        above.iter().filter_map(move |layer| {
            Some((self.place_in_order(layer).filter(|its| *its > turn)?, layer))
        })
    }

    /// A nested bundle writes at its step's turn, and the enclosing one's later steps after all of ours.
    pub(super) fn place_in_order(&self, layer: &Layer) -> Option<Turn> {
        let is_later = self.is_later_outer(layer);
        let nested = self.position_of_nesting(layer).map(|position| (position, 0));
        self.turn_of(layer).or(nested).or(is_later.then_some((self.roster.members.len(), 0)))
    }

    /// Whether a later step has put a file or link of its own there.
    pub(super) fn is_replaced_later(&self, turn: Turn, subject: &Subject) -> bool {
        self.later_layers(turn, subject).any(|(_, layer)| {
            layer.how == How::Whole && matches!(layer.after.held, Held::File(_) | Held::Link(_))
        })
    }

    /// Of another bundle's step, it is only known whether that runs once.
    pub(super) fn has_finished_layer(&self, turn: Turn, subject: &Subject) -> bool {
        self.later_layers(turn, subject).any(|(its, layer)| {
            self.roster.members.get(its.0).is_some_and(|member| member.is_finished)
                || !self.is_ours(layer) && self.writer(layer).runs_once
        })
    }

    /// `is_same` says whether the part's own layer is just what it would write now.
    fn is_overruled(
        &self,
        turn: Turn,
        subject: &Subject,
        is_same: impl Fn(&Layer) -> bool,
    ) -> bool {
        let later = Vec::from_iter(self.later_layers(turn, subject));
        let layers = self.log.layers(subject);
        let is_missing = || subject.path().is_some_and(|path| path.symlink_metadata().is_err());
        // Such a step checks the path itself, or else it is finished and the path is its user's.
        if self.is_replaced_later(turn, subject) {
            let should_exist = layers.last().is_some_and(|top| top.after.held != Held::Absent);
            let is_lost = should_exist && is_missing();
            return !is_lost || self.has_finished_layer(turn, subject);
        }
        // Only a new version of the part has anything to give to the steps before the removal.
        let is_removed_later = later
            .last()
            .is_some_and(|(_, last)| last.how == How::Whole && last.after.held == Held::Absent);
        let has_folder = || subject.path().and_then(Path::parent).is_some_and(Path::is_dir);
        if is_removed_later && !self.roster.members[turn.0].is_news && is_missing() && has_folder()
        {
            return true;
        }
        let Some((own, above)) = self.layers_in_order(turn, subject) else { return false };
        let is_later = |top: &&Layer| self.place_in_order(top) > Some(turn);
        above.iter().all(|layer| layer.follows)
            && is_same(own)
            && above.last().filter(is_later).is_some_and(|top| is_there(own, top, subject))
    }

    /// Whether the later steps would inherit one of these attributes from the part, and have not yet.
    fn hands_down(&self, turn: Turn, subject: &Subject, attributes: Named) -> bool {
        let decided = self.later_layers(turn, subject).map(|(_, layer)| match layer.heir {
            Some(heir) => self.roster.part(heir).named,
            None => layer.decides(),
        });
        let is_as_before = self.layers_in_order(turn, subject).is_some_and(|(own, above)| {
            above.iter().chain([own]).all(|layer| layer.heir.is_none())
        });
        decided.fold(attributes, Named::without) != Named::default()
            && !is_as_before
            && !self.has_finished_layer(turn, subject)
    }

    /// The attributes that the path would have with the edit, and has not now.
    fn attributes_changed_by(&self, turn: Turn, subject: &Subject, edit: &Edit) -> Named {
        let now = self.log.layers(subject).last().and_then(|top| top.after.rights);
        let now = now.unwrap_or(default_rights(false));
        if edit.held == Held::Absent {
            return Named::between(default_rights(false), now);
        }
        let named = self.roster.part(turn).named;
        let own = self.log.layers(subject).iter().filter(|layer| self.turn_of(layer) == Some(turn));
        let without_own =
            own.rfold(now, |rights, own| own.reset(self.unnamed_by(own, named), rights));
        Named::between(edit.metadata.over(without_own), now)
    }

    /// Notes those of the subjects that have to be written again, and returns whether there are any.
    fn uncover(&mut self, turn: Turn, subjects: &[&Rc<Subject>]) -> bool {
        let needed =
            Vec::from_iter(subjects.iter().filter(|subject| self.is_needed(turn, subject)));
        for subject in &needed {
            let layers = self.log.layers(subject).iter();
            let had = layers.map(|layer| (self.turn_of(layer), layer.after.held.clone())).collect();
            self.uncovered.entry(Rc::clone(subject)).or_insert(had);
        }
        !needed.is_empty()
    }

    /// Whether a step that runs before the last overruling one needs the path as the part leaves it.
    pub(super) fn is_needed(&self, turn: Turn, subject: &Subject) -> bool {
        let later = Vec::from_iter(self.later_layers(turn, subject));
        let (Some(&(last, top)), Some(path)) = (later.last(), subject.path()) else { return false };
        let name = Path::new(path.file_name().unwrap_or_default());
        // A nested bundle's rollback brings the file back with the part's edit in it.
        let is_edit = self.layer_of(turn, subject).is_some_and(|own| own.how == How::Edit);
        let comes_back = self.rules.is_rollback && is_edit && !self.uncovered.contains_key(subject);
        let needs_it = |position: usize| {
            // At a boot, the enclosing bundle's scripts are about to change the path again.
            let Some(member) = self.roster.members.get(position) else {
                return !self.rules.is_live && top.how == How::Unclaimed;
            };
            // A new version of a nested bundle may take its write back.
            if member.is_news
                && later.iter().any(|(_, layer)| self.position_of_nesting(layer) == Some(position))
            {
                return !comes_back;
            }
            let has_changed_it =
                later.iter().any(|(its, layer)| its.0 == position && layer.how == How::Unclaimed);
            let may_use_it =
                || top.after.held == Held::Absent || has_changed_it || member.effects.names(name);
            // A new version of the path is itself the reason to run a script that names it.
            let would_be_called_for = self.roster.members[turn.0].is_news
                && !member.is_finished
                && member.effects.follows_changes();
            // An edit fails if its file is missing.
            let may_edit_it = top.after.held == Held::Absent
                && position < last.0
                && self.roster.writes(position, path);
            (member.will_run || would_be_called_for) && member.effects.names(path)
                || member.will_run && may_edit_it
                || member.will_run && member.effects.reach == Reach::Code && may_use_it()
        };
        !self.has_finished_layer(turn, subject) && (turn.0 + 1..=last.0).any(needs_it)
    }
}

/// Whether the subject is as `top` left it, as far as that matters to the writer of `own`.
fn is_there(own: &Layer, top: &Layer, subject: &Subject) -> bool {
    let Some(path) = subject.path() else { return false };
    let glanced = disk::glance(path);
    let has_content = || disk::look(path).is_ok_and(|(now, _)| now.held == top.after.held);
    let is_folder = glanced.held == Held::Folder && top.after.held == Held::Folder;
    let has_rights = glanced.rights == top.after.rights || is_folder && !own.named.mode;
    has_rights && (own.how == How::Attributes || has_content())
}
