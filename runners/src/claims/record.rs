//! The record as one run sees it, from the run's start to its end.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::Digest;

use super::layer::{Layer, Subject, Turn, Writer};
use super::log::{FOLDER, Log};
use super::places::Places;
use super::roster::{Member, Roster};
use crate::disk::{self, Held};
use crate::effects::{How, Setting, Target};
use crate::{Machine, RunName};

/// What kind of run it is.
#[derive(Clone)]
pub struct Rules {
    pub run: RunName,
    /// For a nested bundle, the run and the step that started it.
    pub inside: Option<(RunName, String)>,
    /// For a nested bundle, the ids of the enclosing bundle's steps that come after it.
    pub later_outer_steps: HashSet<String>,
    /// The bundle's digest.
    pub version: Digest,
    pub prunes: bool,
    pub is_rollback: bool,
    /// The other version that the machine ran last. Without one, there can be no rollback.
    pub last_version: Option<Digest>,
    /// Whether the machine is up and in use.
    pub is_live: bool,
    pub is_bake: bool,
    /// The record then changes only in memory.
    pub only_looks: bool,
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
    /// The paths whose writing this run has left out, because a later step overrules it.
    pub(super) covered: HashSet<PathBuf>,
    /// What is written again only for code that needs it, with the layers that it had.
    pub(super) uncovered: HashMap<Rc<Subject>, Vec<(Option<Turn>, Held)>>,
    /// The outdated claims whose filesystem was not mounted at the last look.
    pub(super) out_of_reach: Vec<Rc<Subject>>,
    /// What a rollback has given back to the user, and no step may write.
    pub(super) spared: HashSet<Rc<Subject>>,
}

impl Claims {
    pub fn open(machine: &Machine, rules: Rules, members: Vec<Member>) -> Result<Self> {
        let mut log = Log::open(machine.path(FOLDER))?;
        let mut claims = Self {
            roster: Roster::new(members, &rules.run, &rules.inside, &mut log),
            rules,
            log,
            places: Places::default(),
            subjects: HashMap::new(),
            verified: HashMap::new(),
            covered: HashSet::new(),
            uncovered: HashMap::new(),
            out_of_reach: Vec::new(),
            spared: HashSet::new(),
        };
        Vec::from_iter(claims.log.claims.keys().cloned())
            .iter()
            .for_each(|subject| claims.index(subject));
        Ok(claims)
    }

    /// Call this after a program has run, which may have been a nested bundle or a mount.
    pub fn refresh(&mut self) -> Result<()> {
        self.places = Places::default();
        self.log.catch_up()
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
        self.is_ours(layer).then(|| self.roster.turn_of(layer, self.writer(layer)))?
    }

    /// The last layer that the step has on a path, even from an earlier version of the step.
    pub fn own_layer(&mut self, turn: Turn, path: &Path) -> Option<&Layer> {
        let subject = self.places.subject(path)?;
        let id = &self.roster.members[turn.0].id;
        self.log.layers(&subject).iter().rfind(|layer| {
            let writer = self.writer(layer);
            let is_same_step = writer.run == self.rules.run && writer.step == *id;
            layer.how != How::Unclaimed && (self.turn_of(layer) == Some(turn) || is_same_step)
        })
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
    pub fn discard_copies(&mut self, superseded: &[Digest]) {
        let is_bake = self.rules.is_bake;
        for (subject, layers) in Vec::from_iter(self.with_copies()) {
            let mut kept = layers.clone();
            for layer in &mut kept {
                let is_option = self.writer(layer).is_option();
                let is_left = layer.is_left;
                for original in layer.originals() {
                    let is_superseded =
                        original.kept_for.is_some_and(|version| superseded.contains(&version));
                    if is_bake && !is_option || is_superseded && !is_left {
                        original.copy = None;
                    }
                }
            }
            if kept != layers {
                self.log.set(&subject, kept);
            }
        }
    }

    /// Ends any run that may change the machine.
    pub fn close(&mut self) -> Result<()> {
        self.save(true)?;
        self.log.shorten()?;
        let mut layers = Vec::from_iter(self.with_copies().flat_map(|(_, layers)| layers));
        let originals = layers.iter_mut().flat_map(Layer::originals);
        let used: HashSet<_> = originals.filter_map(|original| original.copy.take()).collect();
        // Another run may have made a copy that it has yet to enter.
        let prefix = if self.rules.is_bake { "copy.".to_owned() } else { self.copy_prefix() };
        for path in disk::entries(&self.log.folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&prefix) && !used.contains(&*name) {
                let _ = disk::remove_tree(&path);
            }
        }
        Ok(())
    }

    pub(super) fn copy_prefix(&self) -> String {
        format!("copy.{}.", Digest::of(self.rules.run.as_str()).short())
    }

    pub(super) fn save(&mut self, is_urgent: bool) -> Result<()> {
        if self.rules.only_looks { Ok(()) } else { self.log.save(is_urgent) }
    }

    /// Whether this run's bundle, in any version, has written the layer and not left it.
    pub(super) fn is_ours(&self, layer: &Layer) -> bool {
        !layer.is_left && self.writer(layer).run == self.rules.run
    }

    /// The position of the step whose nested bundle has written the layer.
    pub(super) fn position_of_nesting(&self, layer: &Layer) -> Option<usize> {
        let (run, step) = self.writer(layer).inside.as_ref()?;
        self.roster.position(step).filter(|_| *run == self.rules.run && !layer.is_left)
    }

    pub(super) fn subject(&mut self, target: &Target) -> Option<Rc<Subject>> {
        let subject = match target {
            Target::Path(path) => self.places.subject(path)?,
            Target::Setting(setting, name) => Subject::Setting(*setting, name.clone()),
        };
        let known = self.log.claims.get_key_value(&subject).map(|(known, _)| known.clone());
        Some(known.unwrap_or_else(|| Rc::new(subject)))
    }

    pub(super) fn set(&mut self, subject: &Rc<Subject>, layers: Vec<Layer>) {
        self.log.set(subject, layers);
        self.index(subject);
    }

    pub(super) fn index(&mut self, subject: &Rc<Subject>) {
        let claimed = self.log.layers(subject).iter().filter(|layer| layer.how != How::Unclaimed);
        for turn in Vec::from_iter(claimed.filter_map(|layer| self.turn_of(layer))) {
            self.subjects.entry(turn).or_default().insert(subject.clone());
        }
    }

    /// What the part has a layer on, and can reach now.
    pub(super) fn subjects_of(&mut self, turn: Turn) -> Vec<Rc<Subject>> {
        let subjects = self.subjects.get(&turn).into_iter().flatten();
        subjects.filter(|subject| self.places.is_reachable(subject)).cloned().collect()
    }

    fn with_copies(&self) -> impl Iterator<Item = (Rc<Subject>, Vec<Layer>)> {
        let has_copy = |layer: &Layer| {
            layer
                .before
                .as_deref()
                .into_iter()
                .chain(&layer.displaced)
                .any(|original| original.copy.is_some())
        };
        let claims = self.log.claims.iter().filter(move |(_, layers)| layers.iter().any(has_copy));
        claims.map(|(subject, layers)| (subject.clone(), layers.clone()))
    }
}
