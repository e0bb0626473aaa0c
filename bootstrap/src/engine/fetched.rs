//! The way from a bundle's pins to its verified manifest, on a machine that is in use.

use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::report::attribute_name;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Location, Pins, Proxy, Verified};

use super::lineage::Lineage;
use super::request::RunRequest;
use super::services::Connections;
use crate::deadline::{Deadline, Task};
use crate::identity::InstanceId;
use crate::journal::{Parent, records};
use crate::planner::Selection;
use crate::platform::Platform;
use crate::purpose::Purpose;
use crate::{mask, source};

pub struct Fetched {
    pub bundle: Verified,
    pub connections: Connections,
    store: Location,
    pins: Pins,
    parent: Option<Parent>,
}

impl Fetched {
    /// `proxy` is for the manifest. Everything later goes through the proxy that this names.
    pub fn new(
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

    /// What a run of this bundle on a machine that is in use asks of the engine.
    pub fn request(&self, purpose: Purpose) -> RunRequest {
        let manifest = self.bundle.manifest();
        RunRequest {
            store: self.store.clone(),
            pins: self.pins.clone(),
            proxy: manifest.proxy.clone(),
            attribute: Some(attribute_name(&manifest.bundle)),
            // Not from the environment: a daemon that a step started, such as slurmd, passes that on.
            lineage: Lineage { parent: self.parent.clone(), ..Lineage::default() },
            purpose,
            selection: Selection::All,
            runs_all: false,
            may_reboot: false,
        }
    }
}

/// A run of this boot has asked already, which spares a request and works with no network.
pub fn instance_id(platform: &dyn Platform) -> Result<InstanceId> {
    let mut known = records::runs(None)?.into_iter().map(|run| run.began.report.instance_id);
    known.rfind(|id| !id.is_empty()).map_or_else(|| platform.instance_id(), |id| Ok(InstanceId(id)))
}
