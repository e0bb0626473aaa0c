//! The bundle that a machine runs, and the way from its pins to a verified manifest.

use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::report::attribute_name;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Location, Pins, Proxy, Verified, ensure_with};
use bootpack_runners::codes::{NO_SUCH_STEP, RUN_LOCKED};

use super::WhichBundle;
use crate::applied::{History, Version};
use crate::deadline::{Deadline, Task};
use crate::engine::{self, Connections, Lineage, LiveBundle, RunRequest};
use crate::identity::InstanceId;
use crate::journal::{Parent, records};
use crate::planner::Selection;
use crate::platform::{self, Platform};
use crate::purpose::Purpose;
use crate::{mask, source};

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
        let store = &last.began.store;
        let instance = instance_id(&*platform::detect(store, false))?;
        let history = engine::read_state(last.name(), store, instance)?.history().clone();
        let current = history.current().with_code(NO_SUCH_STEP, none)?.clone();
        Ok(Self { history, current, parent: last.began.parent.clone() })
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

pub struct Fetched {
    pub bundle: Verified,
    pub connections: Connections,
    store: Location,
    pins: Pins,
    parent: Option<Parent>,
}

impl Fetched {
    /// `proxy` is for the manifest. Everything later goes through the proxy that this names.
    fn new(
        store: Location,
        pins: Pins,
        proxy: Option<Proxy>,
        platform: Arc<dyn Platform>,
    ) -> Result<Self> {
        proxy.iter().for_each(|proxy| mask::hide_password_in(&proxy.url));
        let first = source::open(&store, platform.clone(), proxy.as_ref());
        let (source, wanted) = (first.clone(), pins.clone());
        let bundle = Task::start(move || source.bundle(&wanted))?.finish(Deadline::NONE)?;
        let manifest = bundle.manifest();
        manifest.proxy.iter().for_each(|proxy| mask::hide_password_in(&proxy.url));
        // A rollback may have borrowed the proxy of a later version.
        let first = match manifest.proxy.is_none() && proxy.is_some() {
            true => source::open(&store, platform.clone(), None),
            false => first,
        };
        let first_proxy = proxy.as_ref().filter(|_| manifest.proxy.is_some());
        let source = source::reopen_for(manifest, &store, first_proxy, &platform).unwrap_or(first);
        Ok(Self {
            bundle,
            connections: Connections { platform, source },
            store,
            pins,
            parent: None,
        })
    }

    pub fn of_stub(stub: &Stub, platform: Arc<dyn Platform>) -> Result<Self> {
        Self::new(stub.store.clone(), stub.pins.clone(), stub.proxy.clone(), platform)
    }

    pub fn inside(self, parent: Option<Parent>) -> Self {
        Self { parent, ..self }
    }

    /// Takes the bundle's lock, waiting for a run that has it.
    pub fn open(&self, purpose: Purpose, may_reboot: bool) -> Result<LiveBundle<'_>> {
        let manifest = self.bundle.manifest();
        let request = RunRequest {
            store: self.store.clone(),
            pins: self.pins.clone(),
            proxy: manifest.proxy.clone(),
            attribute: Some(attribute_name(&manifest.bundle)),
            // Not from the environment: a daemon that a step started, such as slurmd, passes that on.
            lineage: Lineage { parent: self.parent.clone(), ..Lineage::default() },
            purpose,
            selection: Selection::All,
            may_reboot,
        };
        let instance = instance_id(&*self.connections.platform)?;
        LiveBundle::open(&self.bundle, request, self.connections.clone(), instance)
    }
}

/// A run of this boot has asked already, which spares a request and works with no network.
fn instance_id(platform: &dyn Platform) -> Result<InstanceId> {
    let mut known = records::runs(None)?.into_iter().map(|run| run.began.report.instance_id);
    known.rfind(|id| !id.is_empty()).map_or_else(|| platform.instance_id(), |id| Ok(InstanceId(id)))
}
