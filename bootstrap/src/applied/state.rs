//! For each step of one bundle, the one fingerprint that was last applied.

use std::collections::{BTreeMap, BTreeSet};

use bootpack_bundle::Digest;
use bootpack_bundle::report::State;
use bootpack_runners::owed::Debt;
use serde::{Deserialize, Serialize};

use super::history::{History, Version};
use crate::identity::{BootId, InstanceId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedStep {
    pub fingerprint: Digest,
    /// It ran as a `once` step, so its work is known to be on the disk.
    pub once: bool,
    /// It asked for a reboot, which makes it a `once` step whatever the manifest says.
    pub rebooted: bool,
    /// Format 1 of the file has this list in every such line. What to undo is in the claims.
    #[serde(skip_deserializing)]
    undo: [(); 0],
}

impl AppliedStep {
    pub fn new(fingerprint: Digest, once: bool, rebooted: bool) -> Self {
        Self { fingerprint, once, rebooted, undo: [] }
    }
}

/// One change to the state. Each names a step by its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Applied(String, AppliedStep),
    /// What the step did before can no longer be relied on, even if it is in the image.
    Forgotten(String),
    Owed(Debt),
    Paid(Debt),
    /// How the second release wrote that a step is owed.
    #[serde(alias = "unfinished")]
    Due(String),
    /// At the end of a run that succeeded, the step differed from the machine in the way that has
    /// this digest, or did not differ.
    Overruled(String, Option<Digest>),
    /// A step that another one watches has run with secrets whose values have this digest.
    Secrets(String, Digest),
    /// What earlier releases had stored has been taken over, up to their run that began at this time.
    Migrated(u64),
    /// This version of the bundle has begun to run, or has succeeded.
    Version(Box<Version>),
    /// The run ended in a reboot that the step asked for.
    Rebooted(String),
    /// A signal, as at a shutdown, cut the step off in that boot.
    CutOff(String, BootId),
    /// The run ended in any other way, so no step is in a reboot loop.
    Settled,
}

impl Update {
    /// For a run that ends at `step`. `was_stopped` is for one that a signal ended.
    pub fn at_end(state: State, step: Option<String>, was_stopped: bool, boot: &BootId) -> Self {
        match step {
            Some(id) if state == State::Rebooting => Self::Rebooted(id),
            Some(id) if was_stopped => Self::CutOff(id, boot.clone()),
            _ => Self::Settled,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AppliedState {
    instance: InstanceId,
    /// With the instance that applied it. `None` is a step that was forgotten.
    steps: BTreeMap<String, (InstanceId, Option<AppliedStep>)>,
    debts: BTreeSet<Debt>,
    overruled: BTreeMap<String, Digest>,
    secrets: BTreeMap<String, Digest>,
    migrated: Option<u64>,
    history: History,
    reboots: BTreeMap<String, u32>,
    cut_offs: BTreeMap<String, BTreeSet<BootId>>,
}

impl AppliedState {
    pub fn new(instance: InstanceId) -> Self {
        Self {
            instance,
            steps: BTreeMap::new(),
            debts: BTreeSet::new(),
            overruled: BTreeMap::new(),
            secrets: BTreeMap::new(),
            migrated: None,
            history: History::default(),
            reboots: BTreeMap::new(),
            cut_offs: BTreeMap::new(),
        }
    }

    pub fn instance(&self) -> &InstanceId {
        &self.instance
    }

    /// `by` is another instance when the disk was cloned from that one.
    pub fn update(&mut self, by: &InstanceId, update: Update) {
        if let Update::Applied(id, _) = &update {
            self.debts.remove(&Debt::Step(id.clone()));
        }
        match update {
            Update::Applied(id, step) => _ = self.steps.insert(id, (by.clone(), Some(step))),
            Update::Forgotten(id) => _ = self.steps.insert(id, (by.clone(), None)),
            Update::Migrated(time) => self.migrated = Some(time),
            _ if *by != self.instance => {}
            Update::Owed(debt) => _ = self.debts.insert(debt),
            Update::Paid(debt) => _ = self.debts.remove(&debt),
            Update::Due(id) => _ = self.debts.insert(Debt::Step(id)),
            Update::Overruled(id, Some(difference)) => _ = self.overruled.insert(id, difference),
            Update::Overruled(id, None) => _ = self.overruled.remove(&id),
            Update::Secrets(id, digest) => _ = self.secrets.insert(id, digest),
            Update::Version(version) => self.history.add(*version),
            Update::Rebooted(id) => *self.reboots.entry(id).or_default() += 1,
            Update::CutOff(id, boot) => _ = self.cut_offs.entry(id).or_default().insert(boot),
            Update::Settled => (self.reboots, self.cut_offs) = Default::default(),
        }
    }

    /// The fewest updates that lead to this state.
    pub fn updates(&self) -> Vec<(InstanceId, Update)> {
        let steps = self.steps.clone().into_iter().map(|(id, (by, step))| match step {
            Some(step) => (by, Update::Applied(id, step)),
            None => (by, Update::Forgotten(id)),
        });
        let reboots = (self.reboots.iter())
            .flat_map(|(id, &count)| (0..count).map(|_| Update::Rebooted(id.clone())));
        let cut_offs = (self.cut_offs.iter()).flat_map(|(id, boots)| {
            boots.iter().map(|boot| Update::CutOff(id.clone(), boot.clone()))
        });
        let debts = self.debts.iter().cloned().map(Update::Owed);
        let overruled =
            self.overruled.iter().map(|(id, how)| Update::Overruled(id.clone(), Some(*how)));
        let secrets = self.secrets.iter().map(|(id, digest)| Update::Secrets(id.clone(), *digest));
        let versions = self.history.versions().iter().map(|it| Update::Version(it.clone().into()));
        let own = reboots
            .chain(cut_offs)
            .chain(debts)
            .chain(overruled)
            .chain(secrets)
            .chain(versions)
            .chain(self.migrated.map(Update::Migrated));
        steps.chain(own.map(|update| (self.instance.clone(), update))).collect()
    }

    /// What this instance last applied. A cloned disk starts afresh.
    pub fn step(&self, id: &str) -> Option<&AppliedStep> {
        self.steps.get(id).filter(|(by, _)| *by == self.instance)?.1.as_ref()
    }

    pub fn steps(&self) -> impl Iterator<Item = (&str, &AppliedStep)> {
        self.ids().filter_map(|id| Some((id, self.step(id)?)))
    }

    /// Every step that any instance has applied or forgotten on this disk.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.steps.keys().map(String::as_str)
    }

    /// Whether the step has ever been applied or forgotten on this disk.
    pub fn knows(&self, id: &str) -> bool {
        self.steps.contains_key(id)
    }

    pub fn owes(&self, debt: &Debt) -> bool {
        self.debts.contains(debt)
    }

    pub fn overruled(&self, id: &str) -> Option<Digest> {
        self.overruled.get(id).copied()
    }

    pub fn secrets(&self, id: &str) -> Option<Digest> {
        self.secrets.get(id).copied()
    }

    pub fn migrated(&self) -> Option<u64> {
        self.migrated
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Whether the step was forgotten on this disk, or applied with another fingerprint.
    pub fn overrides(&self, id: &str, fingerprint: Digest) -> bool {
        (self.steps.get(id)).is_some_and(|(_, step)| {
            step.as_ref().is_none_or(|step| step.fingerprint != fingerprint)
        })
    }

    /// How many runs in a row have ended in a reboot for the step.
    pub fn reboots(&self, id: &str) -> u32 {
        self.reboots.get(id).copied().unwrap_or(0)
    }

    /// In how many boots in a row before `current` a shutdown has cut the step off.
    pub fn cut_offs(&self, id: &str, current: &BootId) -> usize {
        self.cut_offs
            .get(id)
            .map_or(0, |boots| boots.iter().filter(|boot| *boot != current).count())
    }

    pub fn is_settled(&self) -> bool {
        self.reboots.is_empty() && self.cut_offs.is_empty()
    }
}
