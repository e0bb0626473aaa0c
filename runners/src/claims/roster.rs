//! The steps of the bundle that is running, as far as claims are concerned.

use std::path::{Path, PathBuf};

use bootpack_bundle::Digest;
use foldhash::{HashMap, HashSet};

pub use super::layer::Turn;
use super::layer::{Layer, Subject, Writer, WriterId};
use super::log::Log;
use crate::RunName;
use crate::effects::{Effects, Named, Part, Reach};

pub struct Member {
    pub id: String,
    /// The id of the playbook's step for a task, and the step's own id otherwise.
    pub owner: String,
    pub fingerprint: Digest,
    pub effects: Effects,
    pub runs_once: bool,
    /// Whether this version of it has yet to succeed here.
    pub is_news: bool,
    /// Whether it is skipped without a look, so that nothing would put its work back.
    pub is_finished: bool,
    /// Whether it is expected to run, and not only to be checked.
    pub will_run: bool,
    /// Whether it stands for all that its tasks have done, because this run takes none of them.
    pub stands_for_tasks: bool,
}

#[derive(Default)]
pub struct Roster {
    pub members: Vec<Member>,
    /// For each member, the writer of each part.
    writers: Vec<Vec<WriterId>>,
    by_identity: HashMap<Digest, Turn>,
    by_id: HashMap<String, usize>,
    /// The parts that list a path among their writes, with the attributes that each sets there.
    by_path: HashMap<PathBuf, Vec<(Turn, Named)>>,
}

/// Names the parts of a bundle's steps, which it must be given in their order.
#[derive(Default)]
pub struct Identities(HashSet<Digest>);

impl Identities {
    /// A step with no part gets an empty one.
    pub fn of_next(&mut self, fingerprint: Digest, effects: &mut Effects) -> Vec<Digest> {
        if effects.parts.is_empty() {
            effects.parts.push(Part::default());
        }
        let identify = |part: &Part| {
            let mut identity = part.identity.unwrap_or(fingerprint);
            // The same work can stand in a bundle several times.
            while !self.0.insert(identity) {
                identity = Digest::of(identity.to_string());
            }
            identity
        };
        effects.parts.iter().map(identify).collect()
    }
}

impl Roster {
    pub(super) fn new(
        mut members: Vec<Member>,
        run: &RunName,
        inside: &Option<(RunName, String)>,
        log: &mut Log,
    ) -> Self {
        let mut roster = Self::default();
        let mut identities = Identities::default();
        for (position, member) in members.iter_mut().enumerate() {
            let identities = identities.of_next(member.fingerprint, &mut member.effects);
            let mut writers = Vec::new();
            for (number, part) in member.effects.parts.iter().enumerate() {
                let identity = identities[number];
                roster.by_identity.insert(identity, (position, number));
                for write in &part.writes {
                    if let Some(path) = write.as_path() {
                        let parts = roster.by_path.entry(path.to_owned()).or_default();
                        parts.push(((position, number), write.named));
                    }
                }
                writers.push(log.add_writer(Writer {
                    run: run.clone(),
                    inside: inside.clone(),
                    step: member.id.clone(),
                    owner: member.owner.clone(),
                    identity,
                    runs_code: member.effects.reach == Reach::Code,
                    runs_once: member.runs_once || part.guard.is_some(),
                    is_guarded: part.guard.is_some(),
                    owes: part.owes.clone(),
                }));
            }
            roster.writers.push(writers);
            roster.by_id.insert(member.id.clone(), position);
        }
        Self { members, ..roster }
    }

    /// From now on, the bundle counts as not having the steps with these ids.
    pub fn retire(&mut self, is_retired: impl Fn(&str) -> bool) {
        self.by_identity.retain(|_, turn| !is_retired(&self.members[turn.0].id));
        let retired = self.members.iter_mut().filter(|member| is_retired(&member.id));
        retired.for_each(|member| member.effects = Effects::default());
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub(super) fn part(&self, (position, number): Turn) -> &Part {
        &self.members[position].effects.parts[number]
    }

    /// The attributes that the part sets there, if its effects name the subject's very path.
    pub(super) fn declared(&self, turn: Turn, subject: &Subject) -> Option<Named> {
        let path = subject.path()?;
        let part = self.part(turn);
        let listed = self.by_path.get(path).into_iter().flatten().find(|(its, _)| *its == turn);
        let tree = part.packed.as_ref().filter(|tree| path.starts_with(tree.destination.as_str()));
        listed.map(|(_, named)| *named).or(tree.map(|_| part.named))
    }

    /// Whether the effects of the step at this position name the very path.
    pub(super) fn writes(&self, position: usize, path: &Path) -> bool {
        self.by_path.get(path).into_iter().flatten().any(|(turn, _)| turn.0 == position)
    }

    /// The parts whose guard stands for more files than itself, each with that guard.
    pub(super) fn guards(&self) -> Vec<(Turn, PathBuf)> {
        let guard = |turn: &Turn| {
            let guard = self.part(*turn).guard.clone()?;
            (!self.writes(turn.0, &guard)).then_some((*turn, guard))
        };
        self.by_identity.values().filter_map(guard).collect()
    }

    pub(super) fn writer(&self, (position, number): Turn) -> WriterId {
        self.writers[position][number]
    }

    /// The part that still makes a layer which `writer`, of this run's name, has written.
    pub(super) fn turn_of(&self, layer: &Layer, writer: &Writer) -> Option<Turn> {
        let of_playbook = || {
            let position = self.position(&writer.owner).filter(|_| writer.owner != writer.step)?;
            self.members[position].stands_for_tasks.then_some((position, 0))
        };
        layer.heir.or_else(|| self.by_identity.get(&writer.identity).copied()).or_else(of_playbook)
    }
}
