//! `lock.json`: who locked a name and why, and what unlocking must undo.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::layout;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Store;
use crate::text::printable;

pub(super) const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 64 << 20;

/// Written before the changes it lists are made, so that an interrupted run leaves none unlisted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub format: u32,
    pub locked_by: String,
    pub locked_at: Timestamp,
    pub reason: String,
    /// An unlock has begun, so other names' unlocks need spare nothing for this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlocking: bool,
    /// The objects that had no hold before.
    pub holds: BTreeSet<String>,
    /// Where the instances are. None when none were looked for.
    pub project: Option<String>,
    /// The value of the instances' `ghpc_deployment` label.
    pub deployment: String,
    /// Those that owe their deletion protection to this lock, alone or with other names' locks.
    pub instances: BTreeSet<Protected>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Protected {
    pub name: String,
    pub zone: String,
    /// Tells the instance from a later one of the same name.
    pub id: String,
}

impl Lock {
    /// The lock of the name that the store is opened at.
    pub fn read(store: &Store) -> Result<Option<Self>> {
        let bytes = store.get(layout::LOCK, MOST_BYTES)?;
        bytes.map(|bytes| Self::parse(&bytes)).transpose().with_context(|| {
            format!("{} cannot be read, so the name counts as locked", store.show(layout::LOCK))
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let lock: Self = serde_json::from_slice(bytes)?;
        ensure!(lock.format == FORMAT, "it has format {}: upgrade bootpack", lock.format);
        Ok(lock)
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (by, reason) = (printable(&self.locked_by), printable(&self.reason));
        write!(f, "locked by {by} since {:.0}: {reason}", self.locked_at)
    }
}
