//! Why a bundle is being run.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Also a bake, and a `rerun` of some of a boot's steps.
    Boot,
    Update,
    Rollback,
    Repair,
}

impl Purpose {
    /// Whether the machine is up and in use, so that only what differs may run.
    pub fn is_live(self) -> bool {
        self != Self::Boot
    }

    /// Whether the run is an update or a rollback, which skips the scripts that nothing calls for.
    pub fn moves(self) -> bool {
        matches!(self, Self::Update | Self::Rollback)
    }
}
