//! Which claims the bundle no longer makes, and which of its parts take the others over.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::layer::{Layer, Subject, Turn, Writer, WriterId};
use super::record::Claims;
use super::wishes::{Wish, Wishes};
use crate::RunName;
use crate::disk::Held;
use crate::effects::{How, Reach};

/// A claim with layers that are to be taken back.
pub struct Released {
    pub subject: Rc<Subject>,
    /// For each layer, whether it goes.
    pub goes: Vec<bool>,
    /// The bundle wants something of another type there.
    pub is_in_the_way: bool,
}

impl Claims {
    /// The claims that have layers which no part of the bundle makes, and that can be reached now.
    /// With `includes_left`, also those which earlier versions have left.
    pub(crate) fn outdated(&mut self, includes_left: bool) -> Vec<Rc<Subject>> {
        let gone = self.nested_runs_that_are_gone();
        let mut subjects = self.subjects_with(|layer| {
            self.is_outdated(layer, &gone)
                || includes_left && layer.is_left && self.writer(layer).run == self.rules.run
        });
        self.out_of_reach =
            subjects.extract_if(.., |subject| !self.places.is_reachable(subject)).collect();
        // What is inside a folder comes before the folder.
        subjects.sort_by(|left, right| match (&**left, &**right) {
            (Subject::Path(..), Subject::Path(..)) => right.cmp(left),
            _ => left.cmp(right),
        });
        subjects.retain(|subject| self.places.is_direct(subject));
        subjects
    }

    /// Whether a filesystem with outdated claims has been mounted since [`Self::outdated`].
    pub fn has_come_within_reach(&mut self) -> bool {
        self.out_of_reach.iter().any(|subject| self.places.is_reachable(subject))
    }

    /// Lets the parts that wish for them take over the outdated layers, and returns the rest.
    pub(crate) fn release(&mut self, subjects: &[Rc<Subject>], wishes: &Wishes) -> Vec<Released> {
        let gone = self.nested_runs_that_are_gone();
        let guarded = self.heirs_by_guard();
        let mut released = Vec::new();
        for subject in subjects {
            let mut layers = self.log.layers(subject).to_vec();
            let mut unowned = layers.iter().rev().take_while(|top| self.turn_of(top).is_none());
            let maker = unowned.find(|layer| layer.how != How::Attributes);
            let is_in_the_way = maker.is_some_and(|maker| wishes.conflict_with(subject, maker));
            let mut is_new = false;
            for layer in layers.iter_mut().filter(|_| !is_in_the_way) {
                is_new = self.is_outdated(layer, &gone)
                    && (layer.before.is_none() || layer.follows && is_new);
                if self.is_ours(layer) && self.turn_of(layer).is_none() {
                    let by_guard = guarded.get(&layer.writer).copied();
                    layer.heir = by_guard.or_else(|| self.heir(subject, layer, is_new, wishes));
                }
            }
            let goes = |layer: &Layer| {
                let is_left = layer.is_left && self.writer(layer).run == self.rules.run;
                let was_left = layer.left_by.as_deref() == Some(&self.rules.version);
                let is_taken_back = self.rules.takes_back_runners() && !was_left
                    || is_in_the_way
                    || self.writer(layer).is_option();
                self.is_outdated(layer, &gone) && is_taken_back || is_left && is_in_the_way
            };
            let goes = Vec::from_iter(layers.iter().map(goes));
            if layers.iter().zip(&goes).any(|(layer, goes)| *goes && layer.how != How::Unclaimed) {
                released.push(Released { subject: subject.clone(), goes, is_in_the_way });
            }
            // Heirs are not stored, so there is nothing to save.
            if let Some(known) = self.log.claims.get_mut(subject) {
                *known = layers;
            }
            self.index(subject);
        }
        released
    }

    /// A part whose guard an outdated writer has made will do nothing, so all that writer's work is
    /// the part's now. A rollback takes such work back instead.
    fn heirs_by_guard(&mut self) -> HashMap<WriterId, Turn> {
        let mut heirs = HashMap::new();
        for (turn, guard) in self.roster.guards().into_iter().filter(|_| !self.rules.is_rollback) {
            let Some(subject) = self.places.subject(&guard).filter(|_| guard.exists()) else {
                continue;
            };
            let is_outdated_seed = |layer: &&Layer| {
                layer.how != How::Attributes
                    && self.is_ours(layer)
                    && self.writer(layer).is_guarded
                    && self.turn_of(layer).is_none_or(|its| layer.heir == Some(its))
            };
            let makers = self.log.layers(&subject).iter().filter(is_outdated_seed);
            heirs.extend(makers.map(|layer| (layer.writer, turn)));
        }
        heirs
    }

    /// The ids of the `once` steps that are gone, and whose paths among `subjects` other steps take over.
    pub(crate) fn dispossessed(&self, subjects: &[Rc<Subject>]) -> BTreeSet<String> {
        let layers = subjects.iter().flat_map(|subject| self.log.layers(subject));
        let replaced = layers
            .filter(|layer| layer.heir.is_some() && matches!(layer.after.held, Held::File(_)));
        let is_gone = |writer: &&Writer| {
            writer.runs_once && !writer.runs_code && self.roster.position(&writer.step).is_none()
        };
        replaced
            .map(|layer| self.writer(layer))
            .filter(is_gone)
            .map(|writer| writer.step.clone())
            .collect()
    }

    /// Stores what is left of a claim after an undo.
    pub(crate) fn replace(&mut self, subject: &Rc<Subject>, layers: Vec<Layer>) {
        self.places.forget_folders();
        if layers != self.log.layers(subject) {
            self.set(subject, layers);
        }
    }

    /// Whether this run would do the layer's work again if that were lost.
    pub(crate) fn would_redo(&self, layer: &Layer) -> bool {
        let Some(turn) = self.turn_of(layer) else {
            // The enclosing bundle checks its later steps at their turn.
            let is_checked = layer.how != How::Unclaimed && !self.writer(layer).runs_once;
            return is_checked && self.is_later_outer(layer);
        };
        let is_repeatable = layer.how != How::Unclaimed || self.reach(turn) == Reach::Code;
        is_repeatable && !self.roster.members[turn.0].is_finished
    }

    /// Ends a run that has succeeded: what the bundle no longer makes is now part of the machine.
    pub fn leave_outdated(&mut self) {
        // Should that version come back, a rollback from it has nothing to do with these any more.
        let earlier = self.rules.returns_to.map(Box::new);
        let was_left_earlier =
            |layer: &Layer| layer.is_left && earlier.is_some() && layer.left_by == earlier;
        for subject in self.subjects_with(was_left_earlier) {
            self.edit_layers(&subject, |_, layer| {
                layer.left_by = layer.left_by.clone().filter(|_| !was_left_earlier(layer));
            });
        }
        let gone = self.nested_runs_that_are_gone();
        for subject in self.outdated(false) {
            self.edit_layers(&subject, |claims, layer| {
                if claims.is_outdated(layer, &gone) {
                    layer.is_left = true;
                    layer.left_by = Some(claims.rules.version.into());
                    layer.awaits_writer = claims.rules.has_succeeded && !claims.rules.is_live;
                }
            });
        }
    }

    /// Gives the steps that have returned their layers back. A finished one will not write again,
    /// so only its layer keeps earlier steps off its file.
    pub(crate) fn resume_left(&mut self) {
        let is_resumed = |claims: &Self, layer: &Layer| {
            let writer = claims.writer(layer);
            let is_candidate = layer.is_left && writer.run == claims.rules.run;
            is_candidate
                && claims.roster.turn_of(layer, writer).is_some_and(|turn| {
                    layer.awaits_writer
                        || writer.runs_once && claims.roster.members[turn.0].is_finished
                })
        };
        for subject in self.subjects_with(|layer| is_resumed(self, layer)) {
            self.edit_layers(&subject, |claims, layer| {
                if is_resumed(claims, layer) {
                    layer.awaits_writer = false;
                    layer.is_left = false;
                    layer.left_by = None;
                }
            });
        }
    }

    fn is_outdated(&self, layer: &Layer, gone: &HashSet<RunName>) -> bool {
        self.is_ours(layer) && self.turn_of(layer).is_none()
            || !layer.is_left && gone.contains(&self.writer(layer).run)
    }

    /// Those whose step this bundle no longer has, and those that were nested in them.
    fn nested_runs_that_are_gone(&self) -> HashSet<RunName> {
        let mut gone = HashSet::new();
        loop {
            let is_gone = |(run, step): &(RunName, String)| {
                gone.contains(run) || *run == self.rules.run && self.roster.position(step).is_none()
            };
            let writers = self
                .log
                .writers
                .values()
                .filter(|writer| writer.inside.as_ref().is_some_and(is_gone));
            let found: HashSet<_> = writers.map(|writer| writer.run.clone()).collect();
            if found.len() == gone.len() {
                return gone;
            }
            gone = found;
        }
    }

    /// Whether the part has a layer of its own, and so would not put back the mode and owner that
    /// the outdated one has changed: on its folder, or by removing its file beforehand.
    fn would_keep_rights(
        &self,
        turn: Turn,
        subject: &Subject,
        outdated: &Layer,
        wish: &Held,
    ) -> bool {
        let is_own = |own: &Layer| own.writer != outdated.writer && self.is_of_step(turn, own);
        let mut layers = self.log.layers(subject).iter();
        if outdated.after.held == Held::Absent {
            layers.skip_while(|layer| layer.writer != outdated.writer).any(is_own)
        } else {
            outdated.how == How::Attributes && *wish == Held::Folder && layers.any(is_own)
        }
    }

    /// The part that will make the subject what the bundle wants, whatever the layer has left.
    /// `is_new` says that nothing would be there without the outdated layers.
    fn heir(
        &self,
        subject: &Subject,
        layer: &Layer,
        is_new: bool,
        wishes: &Wishes,
    ) -> Option<Turn> {
        let step = &self.writer(layer).step;
        let is_same_step = |turn: &Turn| self.roster.members[turn.0].id == *step;
        // A file that was removed comes back from its copy, which has the mode, owner and ACL.
        let has_copy = layer.before.as_ref().is_some_and(|before| before.copy.is_some());
        let is_removed_again =
            wishes.at(subject).first().is_some_and(|wish| wish.held == Held::Absent);
        let takes_back = self.rules.takes_back_runners();
        if takes_back && layer.after.held == Held::Absent && has_copy && !is_removed_again {
            return None;
        }
        // A new file is removed at once, so that the folders which were made for it can go too.
        let goes_at_once = takes_back && is_new && layer.after.held != Held::Absent;
        let fits = |Wish { turn, how, held, .. }: &&Wish| {
            let replaces = *how == How::Whole || matches!(how, How::Block(_)) && *how == layer.how;
            replaces
                && !self.would_keep_rights(*turn, subject, layer, held)
                && !(goes_at_once && *held == Held::Absent)
                && (!self.roster.members[turn.0].is_finished || is_same_step(turn))
        };
        let turns = Vec::from_iter(wishes.at(subject).iter().filter(fits).map(|wish| wish.turn));
        let holds_paths =
            layer.how == How::Whole && matches!(layer.after.held, Held::Folder | Held::Absent);
        let as_folder = || wishes.folders.get(subject.path()?).copied().filter(|_| holds_paths);
        turns.iter().copied().find(is_same_step).or(turns.first().copied()).or_else(as_folder)
    }
}
