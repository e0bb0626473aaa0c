//! The bundle that a machine runs.

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::codes::{NO_SUCH_STEP, RUN_LOCKED};

use super::WhichBundle;
use crate::applied::{History, Version};
use crate::engine::{self, Fetched, LiveBundle, instance_id};
use crate::journal::{Parent, Run};
use crate::{platform, source};

/// A bundle that has run on this instance.
pub struct Installed {
    pub history: History,
    pub current: Version,
    parent: Option<Parent>,
}

impl Installed {
    /// Without `--bundle`, the one that is not nested in another.
    pub fn find(which: &WhichBundle) -> Result<Self> {
        let mut runs = which.runs()?;
        runs.retain(|run| {
            !run.name().is_unverified() && (which.bundle.is_some() || run.began.parent.is_none())
        });
        let none = || "no bundle has run on this instance";
        let last = runs.last().with_code(NO_SUCH_STEP, none)?;
        let rivals = runs.iter().filter(|run| run.report().boot_id == last.report().boot_id);
        let choices: Vec<_> = rivals.map(|run| format!("--bundle {}", run.name())).collect();
        ensure_with!(
            choices.len() == 1,
            NO_SUCH_STEP,
            "this machine runs several bundles; choose with one of: {}",
            choices.join(", ")
        );
        Self::of(last)?.with_code(NO_SUCH_STEP, none)
    }

    /// The bundle whose last run this is, unless that has recorded no version on this instance.
    pub fn of(last: &Run) -> Result<Option<Self>> {
        let store = &last.began.store;
        let instance = instance_id(&*platform::detect(store, false))?;
        let history = engine::read_state(last.name(), store, instance)?.0.history().clone();
        let current = history.current().cloned();
        Ok(current.map(|current| Self { history, current, parent: last.began.parent.clone() }))
    }

    /// Verifies one of its versions again, from the cache if that has it.
    pub fn fetch(&self, version: &Version) -> Result<Fetched> {
        let proxy = [version, &self.current]
            .into_iter()
            .find_map(|it| source::cached_manifest(&it.manifest))
            .and_then(|manifest| manifest.proxy);
        let platform = platform::detect(&version.store, false);
        let fetched = Fetched::new(version.store.clone(), version.pins(), proxy, platform)?;
        Ok(fetched.inside(self.parent.clone()))
    }

    /// What was read before the lock was taken must still hold now that `live` has it.
    pub fn require_unchanged(&self, live: &LiveBundle) -> Result<()> {
        let now = live.state().history().current().map(|version| version.manifest);
        ensure_with!(
            now == Some(self.current.manifest),
            RUN_LOCKED,
            "another run has moved this machine to another bundle meanwhile; look at \
             `bootpack-vm status`, then try again"
        );
        Ok(())
    }
}
