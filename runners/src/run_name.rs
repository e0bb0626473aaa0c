//! The name under which a machine keeps what belongs to one bundle.

use std::fmt;

use bootpack_bundle::{BundleKey, Digest};
use serde::{Deserialize, Serialize};

use crate::ProcessId;

const UNVERIFIED_PREFIX: &str = "starting=";

/// Names a run's lock, journal, applied state and folders, and its entries in the ledger.
/// It is one harmless part of a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunName(String);

impl RunName {
    pub fn of(key: &BundleKey) -> Self {
        Self(key.to_string().replace('/', "+"))
    }

    /// Under each step that starts it, a nested bundle has a name of its own.
    pub fn nested(key: &BundleKey, parent: &Self, step: &str) -> Self {
        Self(format!("{}+{}", Self::of(key), Digest::of(format!("{parent}/{step}")).short()))
    }

    /// For a run that has not verified its manifest yet, and so does not know its bundle key.
    pub fn unverified(executor: ProcessId) -> Self {
        Self(format!("{UNVERIFIED_PREFIX}{executor}"))
    }

    /// A name that an enclosing run passed down in a variable.
    pub fn inherited(name: String) -> Self {
        Self(name)
    }

    pub fn is_unverified(&self) -> bool {
        self.0.starts_with(UNVERIFIED_PREFIX)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
