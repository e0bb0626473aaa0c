//! Which claims the bundle no longer makes, and which of its parts take the others over.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::kept;
use super::layer::{self, Layer, Original, Subject, Turn, Writer};
use super::record::Claims;
use crate::RunName;
use crate::disk::{self, Held};
use crate::effects::{How, Reach, Target, Write};

/// A claim with layers that are to be taken back.
pub struct Released {
    pub subject: Rc<Subject>,
    /// Each with whether it goes.
    pub layers: Vec<(Layer, bool)>,
    /// The bundle wants something of another type there.
    pub is_in_the_way: bool,
}

/// What the bundle's parts want at each real path or setting.
#[derive(Default)]
pub(super) struct Wishes {
    by_name: HashMap<Subject, Vec<(Turn, How, Held)>>,
    /// The folders that hold those paths, each with the first part that needs it.
    folders: HashMap<PathBuf, Turn>,
}

impl Claims {
    /// The claims that have layers which no part of the bundle makes, and that can be reached now.
    /// With `includes_left`, also those which earlier versions have left.
    pub(crate) fn outdated(&mut self, includes_left: bool) -> Vec<Rc<Subject>> {
        let gone = self.nested_runs_that_are_gone();
        let is_outdated = |layer: &Layer| {
            self.is_outdated(layer, &gone)
                || includes_left && layer.is_left && self.writer(layer).run == self.rules.run
        };
        let claims = self.log.claims.iter().filter(|(_, layers)| layers.iter().any(is_outdated));
        let mut subjects = Vec::from_iter(claims.map(|(subject, _)| subject.clone()));
        self.out_of_reach =
            subjects.extract_if(.., |subject| !self.places.is_reachable(subject)).collect();
        // What is inside a folder comes before the folder.
        subjects.sort_by(|left, right| match (&**left, &**right) {
            (Subject::Path(..), Subject::Path(..)) => right.cmp(left),
            _ => left.cmp(right),
        });
        subjects
    }

    /// Whether a filesystem with outdated claims has been mounted since [`Self::outdated`].
    pub fn has_come_within_reach(&mut self) -> bool {
        self.out_of_reach.iter().any(|subject| self.places.is_reachable(subject))
    }

    /// Lets the parts that make `writes` take over the outdated layers there, and returns the rest.
    pub(crate) fn release(
        &mut self,
        subjects: &[Rc<Subject>],
        writes: &[(Turn, Write)],
    ) -> Vec<Released> {
        let wishes = self.wishes(writes);
        let gone = self.nested_runs_that_are_gone();
        let takes_back_runners = self.rules.prunes || self.rules.is_rollback;
        let mut released = Vec::new();
        for subject in subjects {
            let mut layers = self.log.layers(subject).to_vec();
            let is_in_the_way = layers.last().is_some_and(|top| {
                self.turn_of(top).is_none() && wishes.conflict_with(subject, top)
            });
            for layer in layers.iter_mut().filter(|_| !is_in_the_way) {
                if self.is_ours(layer) && self.turn_of(layer).is_none() {
                    layer.heir = self.heir(subject, layer, &wishes);
                }
            }
            let goes = |layer: &Layer| {
                let is_left = layer.is_left && self.writer(layer).run == self.rules.run;
                let is_taken_back =
                    takes_back_runners || is_in_the_way || self.writer(layer).is_option();
                self.is_outdated(layer, &gone) && is_taken_back || is_left && is_in_the_way
            };
            let marked = Vec::from_iter(layers.iter().map(|layer| (layer.clone(), goes(layer))));
            self.log
                .claims
                .get_mut(subject)
                .into_iter()
                .for_each(|stored| stored.clone_from(&layers));
            self.index(subject);
            if marked.iter().any(|(layer, goes)| *goes && layer.how != How::Unclaimed) {
                released.push(Released { subject: subject.clone(), layers: marked, is_in_the_way });
            }
        }
        released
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
            self.log.set(subject, layers);
        }
    }

    pub(crate) fn save_undoing(&mut self) -> Result<()> {
        self.save(true)
    }

    /// Takes one layer out of a stack.
    pub(crate) fn remove_layer(layers: &mut Vec<Layer>, at: usize) -> Layer {
        layer::remove(layers, at)
    }

    /// Whether this run would do the layer's work again if that were lost.
    pub(crate) fn would_redo(&self, layer: &Layer) -> bool {
        self.turn_of(layer).is_some_and(|turn| {
            let is_repeatable = layer.how != How::Unclaimed || self.reach(turn) == Reach::Code;
            is_repeatable && !self.roster.members[turn.0].is_finished
        })
    }

    /// Makes `path` what the original was.
    pub(crate) fn put_back(&self, original: &Original, path: &Path) -> Result<()> {
        let copy = original.copy.as_ref().map(|name| self.log.folder.join(name));
        let rights = original.found.rights.context("its mode and owner are not known")?;
        match (&original.found.held, copy) {
            (Held::File(_), Some(copy)) => {
                return disk::write_copy(path, &File::open(copy)?, rights);
            }
            (Held::Folder, Some(copy)) => kept::copy_folder(&copy, path)?,
            (Held::Folder, None) => _ = disk::create_folder(path, &Default::default())?,
            (Held::Link(target), _) => _ = disk::write_link(path, target)?,
            _ => {}
        }
        disk::set_metadata(path, &rights.into())
    }

    /// Whether [`Self::put_back`] has all that it needs, for a path that holds `now`.
    pub(crate) fn can_put_back(&self, original: &Original, now: &Held) -> bool {
        let has_copy = |name: &String| self.rules.only_looks || self.log.folder.join(name).exists();
        let has_content = match &original.found.held {
            Held::File(_) | Held::Folder => {
                original.found.held == *now || original.copy.as_ref().is_some_and(has_copy)
            }
            held => matches!(held, Held::Link(_)),
        };
        has_content && original.found.rights.is_some()
    }

    /// Ends a run that has succeeded: what the bundle no longer makes is now part of the machine.
    pub fn leave_outdated(&mut self) {
        let gone = self.nested_runs_that_are_gone();
        for subject in self.outdated(false) {
            let mut layers = self.log.layers(&subject).to_vec();
            for layer in &mut layers {
                if self.is_outdated(layer, &gone) {
                    layer.is_left = true;
                    layer.left_by = Some(self.rules.version);
                }
            }
            self.log.set(&subject, layers);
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

    pub(super) fn wishes(&mut self, writes: &[(Turn, Write)]) -> Wishes {
        let mut wishes = Wishes::default();
        for (turn, Write { target, how, held, .. }) in writes.iter().cloned() {
            let name = match target {
                Target::Setting(setting, name) => Subject::Setting(setting, name),
                Target::Path(path) => {
                    let real = self.places.real(&path);
                    for path in [&path, &real].into_iter().filter(|_| held != Held::Absent) {
                        let new = path
                            .ancestors()
                            .skip(1)
                            .take_while(|above| !wishes.folders.contains_key(*above));
                        let new = Vec::from_iter(new.map(|above| (above.to_owned(), turn)));
                        wishes.folders.extend(new);
                    }
                    on_any_mount(&real)
                }
            };
            wishes.by_name.entry(name).or_default().push((turn, how, held));
        }
        wishes
    }

    /// The part that will make the subject what the bundle wants, whatever the layer has left.
    fn heir(&self, subject: &Subject, layer: &Layer, wishes: &Wishes) -> Option<Turn> {
        let step = &self.writer(layer).step;
        let is_same_step = |turn: &Turn| self.roster.members[turn.0].id == *step;
        // A rollback removes a new file at once, so that the folders which were made for it can go too.
        let is_new =
            self.rules.is_rollback && layer.before.is_none() && layer.after.held != Held::Absent;
        let fits = |(turn, how, held): &&(Turn, How, Held)| {
            let replaces = *how == How::Whole || matches!(how, How::Block(_)) && *how == layer.how;
            replaces
                && !(is_new && *held == Held::Absent)
                && (!self.roster.members[turn.0].is_finished || is_same_step(turn))
        };
        let turns = Vec::from_iter(wishes.at(subject).iter().filter(fits).map(|(turn, ..)| *turn));
        let holds_paths =
            layer.how == How::Whole && matches!(layer.after.held, Held::Folder | Held::Absent);
        let as_folder = || wishes.folders.get(subject.path()?).copied().filter(|_| holds_paths);
        turns.iter().copied().find(is_same_step).or(turns.first().copied()).or_else(as_folder)
    }
}

impl Wishes {
    pub(super) fn at(&self, subject: &Subject) -> &[(Turn, How, Held)] {
        let name = subject.path().map_or_else(|| subject.clone(), on_any_mount);
        self.by_name.get(&name).map_or(&[], Vec::as_slice)
    }

    /// Whether what `top` has left must go before the bundle's first write there can be made.
    fn conflict_with(&self, subject: &Subject, top: &Layer) -> bool {
        let Some(path) = subject.path().filter(|_| top.after.held != Held::Absent) else {
            return false;
        };
        let first = |subject: &Subject| {
            self.at(subject).iter().find(|(_, how, _)| *how == How::Whole).map(|(.., held)| held)
        };
        let is_no_folder = |held: &Held| !matches!(held, Held::Folder | Held::Absent);
        let is_inside_a_file = path
            .ancestors()
            .skip(1)
            .any(|above| first(&on_any_mount(above)).is_some_and(is_no_folder));
        let is_in_the_way = match (&top.after.held, first(subject)) {
            (_, Some(Held::Absent)) | (Held::Link(_), Some(Held::Link(_))) => false,
            (Held::Folder, wanted) => wanted.is_some_and(is_no_folder),
            (Held::Link(_), Some(_)) | (_, Some(Held::Folder)) => true,
            (_, Some(_)) => false,
            (_, None) => self.folders.contains_key(path),
        };
        top.how != How::Attributes && (is_in_the_way || is_inside_a_file)
    }
}

/// A step may yet mount the filesystem that it writes to, so wishes go by the path alone.
fn on_any_mount(path: &Path) -> Subject {
    Subject::Path(path.to_string_lossy().into_owned(), String::new())
}
