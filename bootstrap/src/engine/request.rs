//! What a stub, or a command that runs steps, asks of the engine.

use bootpack_bundle::{Location, Pins, Proxy};
use bootpack_runners::RunName;

use super::lineage::Lineage;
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
    pub(super) fn origin(&self, name: &RunName) -> RunOrigin {
        RunOrigin { store: self.store.clone(), proxy: self.proxy.clone(), name: name.clone() }
    }
}
