//! What a stub, or a command that runs steps, asks of the engine.

use bootpack_bundle::{BundleKey, Location, Pins, Proxy};
use bootpack_runners::{ProcessId, RunName};

use super::lineage::Lineage;
use crate::journal::{Began, records};
use crate::planner::Selection;
use crate::platform::RunOrigin;
use crate::purpose::Purpose;

#[derive(Clone)]
pub struct RunRequest {
    pub store: Location,
    pub pins: Pins,
    pub proxy: Option<Proxy>,
    /// The name of the bundle's guest attribute, for a report before its manifest is known.
    pub attribute: Option<String>,
    pub lineage: Lineage,
    pub purpose: Purpose,
    pub selection: Selection,
    /// Whether an update also runs the unchanged scripts that every boot runs.
    pub runs_all: bool,
    pub may_reboot: bool,
}

impl RunRequest {
    /// The first line of the run's record.
    pub(super) fn began(&self, name: RunName, bundle: BundleKey) -> Began {
        let parent = self.lineage.parent.clone();
        let mut report = records::blank_report(bundle, self.pins.manifest);
        report.parent = parent.as_ref().map(|parent| parent.step.clone());
        Began {
            name,
            report,
            store: self.store.clone(),
            signer: self.pins.key.clone(),
            executor: ProcessId::current(),
            parent,
            keeps_applied_state: true,
            keeps_claims: true,
            purpose: Some(self.purpose),
        }
    }

    pub(super) fn origin(&self, name: &RunName) -> RunOrigin {
        RunOrigin { store: self.store.clone(), proxy: self.proxy.clone(), name: name.clone() }
    }
}
