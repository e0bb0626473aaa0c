//! The record as one run sees it, from the run's start to its end.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::Digest;
use foldhash::{HashMap, HashSet};

use super::layer::{Layer, Subject, Turn, Writer};
use super::log::{FOLDER, Log};
use super::places::Places;
use super::roster::{Member, Roster};
use crate::disk::{self, Found, Held};
use crate::effects::{How, Reach, Setting, Target};
use crate::{Machine, RunName};

/// What kind of run it is.
#[derive(Clone)]
pub struct Rules {
    pub run: RunName,
    /// For a nested bundle, the run and the step that started it.
    pub inside: Option<(RunName, String)>,
    /// For a nested bundle, the identities of the enclosing bundle's parts that come after it.
    pub later_outer_parts: std::collections::HashSet<Digest>,
    /// The bundle's digest.
    pub version: Digest,
    /// Whether this version has succeeded on the machine before.
    pub has_succeeded: bool,
    pub prunes: bool,
    pub is_rollback: bool,
    /// The other version that the machine ran last.
    pub last_version: Option<Digest>,
    /// The version to which a rollback from this one would go.
    pub returns_to: Option<Digest>,
    /// Whether the machine is up and in use.
    pub is_live: bool,
    pub is_bake: bool,
    /// The record then changes only in memory.
    pub only_looks: bool,
}

impl Rules {
    /// Whether it undoes the runners that the bundle does not have.
    pub fn takes_back_runners(&self) -> bool {
        self.prunes || self.is_rollback
    }
}

pub struct Claims {
    pub roster: Roster,
    pub rules: Rules,
    pub(super) log: Log,
    pub(super) places: Places,
    /// What each part of the bundle has a layer on.
    pub(super) subjects: HashMap<Turn, HashSet<Rc<Subject>>>,
    /// What this run has seen to be as its claim says, with the position of the step that saw it.
    pub(super) verified: HashMap<Rc<Subject>, usize>,
    /// The paths whose writing this run has left out, because a later step overrules it, each with
    /// the last part that has done so.
    pub(super) covered: HashMap<PathBuf, Turn>,
    /// What is written again only for code that needs it, with the layers that it had.
    pub(super) uncovered: HashMap<Rc<Subject>, Vec<(Option<Turn>, Held)>>,
    /// The outdated claims whose filesystem was not mounted at the last look.
    pub(super) out_of_reach: Vec<Rc<Subject>>,
    /// What a rollback has brought back from a snapshot, with what that holds.
    pub(super) restored: HashMap<Rc<Subject>, Found>,
    /// What a rollback has given back to the user, and no step may write.
    pub(super) spared: HashSet<Rc<Subject>>,
}

/// What has been read of the record. It has a line for each file of a tree.
pub struct StoredClaims(Log);

impl Claims {
    pub fn open(
        machine: &Machine,
        rules: Rules,
        members: Vec<Member>,
        read_before: Option<StoredClaims>,
    ) -> Result<Self> {
        let mut log = read_before.map_or_else(|| Log::new(machine.path(FOLDER)), |stored| stored.0);
        log.catch_up()?;
        let claims = Self {
            roster: Roster::new(members, &rules.run, &rules.inside, &mut log),
            rules,
            log,
            places: Places::default(),
            subjects: HashMap::default(),
            verified: HashMap::default(),
            covered: HashMap::default(),
            uncovered: HashMap::default(),
            out_of_reach: Vec::new(),
            restored: HashMap::default(),
            spared: HashSet::default(),
        };
        let mut subjects = HashMap::<_, HashSet<_>>::default();
        for (subject, layers) in &claims.log.claims {
            for turn in claims.claimants(layers) {
                subjects.entry(turn).or_default().insert(subject.clone());
            }
        }
        Ok(Self { subjects, ..claims })
    }

    /// For a walk that only looks: whether it has found no claim to change, and no write to leave out.
    pub fn is_at_rest(&self) -> bool {
        !self.log.has_unsaved() && self.covered.is_empty()
    }

    /// Ends a walk that only looks. `None` if it has changed the record in memory.
    pub fn into_stored(mut self) -> Option<StoredClaims> {
        self.log.claims.values_mut().flatten().for_each(|layer| layer.heir = None);
        (!self.log.has_unsaved()).then_some(StoredClaims(self.log))
    }

    /// Call this after a program has run, which may have been a nested bundle or a mount.
    pub fn refresh(&mut self) -> Result<()> {
        self.places = Places::default();
        self.log.catch_up()
    }

    /// Call this after a run was killed. It may have been writing beside any claimed path, where no
    /// step may write again.
    pub fn remove_abandoned_drafts(&mut self) {
        let reachable = self.log.claims.keys().filter(|subject| self.places.is_reachable(subject));
        let folders = HashSet::from_iter(reachable.filter_map(|subject| subject.path()?.parent()));
        folders.into_iter().for_each(disk::remove_abandoned_drafts);
    }

    /// The path of the record, for a copy below a mount.
    pub fn file(&self) -> PathBuf {
        self.log.file()
    }

    pub fn writer(&self, layer: &Layer) -> &Writer {
        &self.log.writers[&layer.writer]
    }

    /// The part of this bundle that makes the layer. There is none for another bundle's.
    pub fn turn_of(&self, layer: &Layer) -> Option<Turn> {
        // A part that both versions have can have come to other paths in the later one.
        let is_of_later_version =
            self.rules.is_rollback && layer.added_since.as_deref() == Some(&self.rules.version);
        (self.is_ours(layer) && !is_of_later_version)
            .then(|| self.roster.turn_of(layer, self.writer(layer)))?
    }

    /// The last layer that the step has on a path, even from an earlier version of the step.
    pub fn own_layer(&mut self, turn: Turn, path: &Path) -> Option<&Layer> {
        let layers = self.log.layers(&self.places.subject(path)?);
        layers.iter().rfind(|layer| self.is_of_step(turn, layer))
    }

    /// The mode of someone else's file that the step has replaced, or would.
    pub(crate) fn mode_of_their_file(&mut self, turn: Turn, path: &Path) -> Option<u32> {
        let layers = self.log.layers(&self.places.subject(path)?);
        let is_as_left =
            |top: &Layer| disk::look(path).is_ok_and(|(now, _)| now.held == top.after.held);
        match layers.iter().find(|layer| self.is_of_step(turn, layer)) {
            Some(own) => own.mode_of_replaced_file(),
            None if layers.last().is_some_and(is_as_left) => None,
            None => path.metadata().ok().filter(Metadata::is_file).map(|found| found.mode()),
        }
    }

    pub(super) fn is_of_step(&self, turn: Turn, layer: &Layer) -> bool {
        let writer = self.writer(layer);
        let is_same_step =
            writer.run == self.rules.run && writer.step == self.roster.members[turn.0].id;
        layer.how != How::Unclaimed && (self.turn_of(layer) == Some(turn) || is_same_step)
    }

    /// Whether all that the step has written is on filesystems that are not mounted now.
    pub fn is_out_of_reach(&mut self, position: usize) -> bool {
        let parts = self.roster.members[position].effects.parts.len();
        let mut subjects = (0..parts)
            .filter_map(|number| self.subjects.get(&(position, number)))
            .flatten()
            .peekable();
        subjects.peek().is_some() && !subjects.any(|subject| self.places.is_reachable(subject))
    }

    /// Whether this bundle has given the setting this value, or has a step that does.
    pub fn sets(&self, setting: Setting, name: &str, value: &str) -> bool {
        let value = Held::Value(value.to_owned());
        let target = Target::Setting(setting, name.to_owned());
        let mut writes = self.roster.members.iter().flat_map(|member| member.effects.writes());
        let mut layers = self.log.layers(&Subject::Setting(setting, name.to_owned())).iter();
        writes.any(|write| write.target == target && write.held == value)
            || layers
                .any(|layer| self.writer(layer).run == self.rules.run && layer.after.held == value)
    }

    /// Whether the part takes the place of one that gave the setting its value.
    pub fn has_inherited(&self, turn: Turn, setting: Setting, name: &str) -> bool {
        let mut layers = self.log.layers(&Subject::Setting(setting, name.to_owned())).iter();
        layers.any(|layer| layer.heir == Some(turn))
    }

    /// Ends a run that has succeeded. Copies go that served only a rollback from `superseded`.
    /// Returns a sentence for each copy of someone's work that stays.
    pub fn discard_copies(&mut self, superseded: &[Digest]) -> Vec<String> {
        let Rules { is_bake, returns_to, .. } = self.rules;
        let has_more = |layer: &Layer| layer.before.is_some() || layer.added_since.is_some();
        for subject in self.subjects_with(has_more) {
            self.edit_layers(&subject, |claims, layer| {
                let writer = claims.writer(layer);
                let is_own = writer.run == claims.rules.run;
                layer.added_since.take_if(|since| is_own && Some(**since) != returns_to);
                let Some(original) = &mut layer.before else { return };
                let is_superseded = original.kept_for.is_some_and(|its| superseded.contains(&its));
                // What a removed runner has left keeps the machine's own original.
                if is_bake && !writer.is_option()
                    || is_superseded && (!layer.is_left || layer.follows)
                {
                    original.copy = None;
                }
            });
        }
        let sentence = |(subject, copy): (Rc<Subject>, PathBuf)| {
            format!(
                "the other bundle replaced or removed {subject}, whose content was not bootpack's and is kept in {}",
                copy.display()
            )
        };
        self.discard_snapshots().into_iter().map(sentence).collect()
    }

    /// Ends any run that may change the machine.
    pub fn close(&mut self) -> Result<()> {
        self.save(true)?;
        self.log.shorten()?;
        self.remove_unused_copies();
        Ok(())
    }

    pub(crate) fn save(&mut self, is_urgent: bool) -> Result<()> {
        if self.rules.only_looks { Ok(()) } else { self.log.save(is_urgent) }
    }

    pub(crate) fn layers(&self, subject: &Subject) -> &[Layer] {
        self.log.layers(subject)
    }

    pub(super) fn reach(&self, turn: Turn) -> Reach {
        self.roster.members[turn.0].effects.reach
    }

    /// Whether this run's bundle, in any version, has written the layer and not left it.
    pub(super) fn is_ours(&self, layer: &Layer) -> bool {
        !layer.is_left && self.writer(layer).run == self.rules.run
    }

    /// Whether the enclosing bundle has written the layer and not left it.
    pub(super) fn is_outer(&self, layer: &Layer) -> bool {
        let is_its_writer = |(run, _): &(RunName, String)| *run == self.writer(layer).run;
        !layer.is_left && self.rules.inside.as_ref().is_some_and(is_its_writer)
    }

    /// Whether a step of the enclosing bundle that comes after this one has written the layer.
    pub(super) fn is_later_outer(&self, layer: &Layer) -> bool {
        self.is_outer(layer) && self.rules.later_outer_parts.contains(&self.writer(layer).identity)
    }

    /// The position of the step whose nested bundle has written the layer.
    pub(super) fn position_of_nesting(&self, layer: &Layer) -> Option<usize> {
        let (run, step) = self.writer(layer).inside.as_ref()?;
        self.roster.position(step).filter(|_| *run == self.rules.run && !layer.is_left)
    }

    pub(super) fn subject(&mut self, target: &Target) -> Option<Rc<Subject>> {
        match target {
            Target::Path(path) => self.subject_at(path),
            Target::Setting(setting, name) => Some(Subject::Setting(*setting, name.clone()).into()),
        }
    }

    pub(super) fn subject_at(&mut self, path: &Path) -> Option<Rc<Subject>> {
        let subject = self.places.subject(path)?;
        let known = self.log.claims.get_key_value(&subject).map(|(known, _)| known.clone());
        Some(known.unwrap_or_else(|| Rc::new(subject)))
    }

    pub(super) fn edit_layers(&mut self, subject: &Rc<Subject>, edit: impl Fn(&Self, &mut Layer)) {
        let mut layers = self.log.layers(subject).to_vec();
        layers.iter_mut().for_each(|layer| edit(self, layer));
        if layers != self.log.layers(subject) {
            self.set(subject, layers);
        }
    }

    pub(super) fn set(&mut self, subject: &Rc<Subject>, layers: Vec<Layer>) {
        self.log.set(subject, layers);
        self.index(subject);
    }

    pub(super) fn index(&mut self, subject: &Rc<Subject>) {
        for turn in Vec::from_iter(self.claimants(self.log.layers(subject))) {
            self.subjects.entry(turn).or_default().insert(subject.clone());
        }
    }

    fn claimants(&self, layers: &[Layer]) -> impl Iterator<Item = Turn> {
        let claimed = layers.iter().filter(|layer| layer.how != How::Unclaimed);
        claimed.filter_map(|layer| self.turn_of(layer))
    }

    /// What the part has a layer on, and can reach now.
    pub(super) fn subjects_of(&mut self, turn: Turn) -> Vec<Rc<Subject>> {
        let subjects = self.subjects.get(&turn).into_iter().flatten();
        subjects.filter(|subject| self.places.is_reachable(subject)).cloned().collect()
    }

    pub(super) fn subjects_with(&self, fits: impl Fn(&Layer) -> bool) -> Vec<Rc<Subject>> {
        let claims = self.log.claims.iter().filter(|(_, layers)| layers.iter().any(&fits));
        claims.map(|(subject, _)| subject.clone()).collect()
    }
}
