//! For each step of one bundle, the one fingerprint that was last applied.

use std::collections::{BTreeMap, BTreeSet};

use bootpack_bundle::Digest;
use bootpack_runners::kinds::UndoRecord;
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
    pub undo: Vec<UndoRecord>,
}

/// One change to the state. Each names a step by its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Applied(String, AppliedStep),
    /// What the step did before can no longer be relied on, even if it is in the image.
    Forgotten(String),
    /// The step has to run again, although its record stays for undoing it.
    Unfinished(String),
    /// The same because of another step's change, which lets a repair run it too.
    Due(String),
    /// This version of the bundle has begun to run, or has succeeded.
    Version(Box<Version>),
    /// The run ended in a reboot that the step asked for.
    Rebooted(String),
    /// A signal, as at a shutdown, cut the step off in that boot.
    CutOff(String, BootId),
    /// The run ended in any other way, so no step is in a reboot loop.
    Settled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AppliedState {
    instance: InstanceId,
    /// With the instance that applied it. `None` is a step that was forgotten.
    steps: BTreeMap<String, (InstanceId, Option<AppliedStep>)>,
    /// The steps that have to run again, and whether each is [`Update::Due`].
    unfinished: BTreeMap<String, bool>,
    history: History,
    reboots: BTreeMap<String, u32>,
    cut_offs: BTreeMap<String, BTreeSet<BootId>>,
}

impl AppliedState {
    pub fn new(instance: InstanceId) -> Self {
        Self {
            instance,
            steps: BTreeMap::new(),
            unfinished: BTreeMap::new(),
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
        if let Update::Applied(id, _) | Update::Forgotten(id) = &update {
            self.unfinished.remove(id);
        }
        match update {
            Update::Applied(id, step) => _ = self.steps.insert(id, (by.clone(), Some(step))),
            Update::Forgotten(id) => _ = self.steps.insert(id, (by.clone(), None)),
            _ if *by != self.instance => {}
            Update::Unfinished(id) => _ = self.unfinished.entry(id).or_default(),
            Update::Due(id) => _ = self.unfinished.insert(id, true),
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
        let unfinished = (self.unfinished.clone().into_iter())
            .map(|(id, is_due)| if is_due { Update::Due(id) } else { Update::Unfinished(id) });
        let versions = self.history.versions().iter().map(|it| Update::Version(it.clone().into()));
        let own = reboots.chain(cut_offs).chain(unfinished).chain(versions);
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

    pub fn is_unfinished(&self, id: &str) -> bool {
        self.unfinished.contains_key(id)
    }

    pub fn is_due(&self, id: &str) -> bool {
        self.unfinished.get(id) == Some(&true)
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
