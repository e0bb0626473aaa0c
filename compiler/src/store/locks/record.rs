//! `lock.json`: who locked a name and why, and what unlocking must undo.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::layout;
use indicatif::ProgressBar;
use jiff::{Timestamp, Unit};
use serde::{Deserialize, Serialize};

use crate::codes;
use crate::gcp::compute::Instance;
use crate::gcp::{ApiError, until_some};
use crate::lower::sources::PackedBlob;
use crate::store::Store;
use crate::text::printable;

const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 64 << 20;

/// Written before the changes it lists are made, so that an interrupted run leaves none unlisted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub format: u32,
    pub locked_by: String,
    pub locked_at: Timestamp,
    pub reason: String,
    /// An unlock has begun, so the unlock of another name may release the instances that both cover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlocking: bool,
    /// The objects that had no hold before.
    pub holds: BTreeSet<String>,
    /// Where the instances are. None when none were looked for.
    pub project: Option<String>,
    /// The value of the instances' `ghpc_deployment` label.
    pub deployment: String,
    /// The instances whose deletion protection this lock turned on, or shares with other locks.
    pub instances: BTreeSet<Protected>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Protected {
    pub name: String,
    pub zone: String,
    /// Tells the instance from a later one of the same name.
    pub id: String,
}

impl From<&Instance> for Protected {
    fn from(instance: &Instance) -> Self {
        let (name, id) = (instance.name.clone(), instance.id.clone());
        Self { name, zone: instance.zone().to_owned(), id }
    }
}

impl Lock {
    /// A lock that covers nothing yet.
    pub fn new(by: String, reason: String, deployment: String, project: Option<String>) -> Self {
        Self {
            format: FORMAT,
            locked_by: by,
            locked_at: Timestamp::now().round(Unit::Second).expect("now is far from the limits"),
            reason,
            unlocking: false,
            holds: BTreeSet::new(),
            project,
            deployment,
            instances: BTreeSet::new(),
        }
    }

    /// Whether both have the same author, time and reason, whatever each covers.
    pub(super) fn is_same_lock(&self, other: &Self) -> bool {
        (&self.locked_by, self.locked_at, &self.reason)
            == (&other.locked_by, other.locked_at, &other.reason)
    }

    /// Stores what `change` makes of the present lock, starting over if that changes meanwhile.
    /// Given its own result, `change` must return it unchanged.
    pub(super) fn update(
        store: &Store,
        mut change: impl FnMut(Option<Self>) -> Result<Self>,
    ) -> Result<Self> {
        let stored = until_some(|| {
            let entry = store.entry(layout::LOCK)?;
            let old = Self::read(store)?;
            let new = change(old.clone())?;
            if old.as_ref() == Some(&new) {
                return Ok(Some(new));
            }
            if entry.as_ref().is_some_and(|entry| entry.held) {
                store.set_hold(layout::LOCK, false)?;
            }
            let source = PackedBlob::of_bytes(serde_json::to_string_pretty(&new)? + "\n");
            match store.write(layout::LOCK, &source, entry.as_ref(), &ProgressBar::hidden()) {
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_hold) => Ok(None),
                written => Ok(written?.then_some(new)),
            }
        })?;
        stored.with_code(codes::STORE_CHANGED, || {
            format!("{} keeps changing", store.show(layout::LOCK))
        })
    }

    /// The lock of the name that the store is opened at.
    pub fn read(store: &Store) -> Result<Option<Self>> {
        let bytes = store.get(layout::LOCK, MOST_BYTES)?;
        bytes.map(|bytes| Self::parse(&bytes)).transpose().with_code(codes::LOCK_UNREADABLE, || {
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
        write!(f, "locked by {by} since {:.0}: {reason}", self.locked_at)?;
        if self.unlocking {
            f.write_str(" (an unlock was begun, and not finished)")
        } else {
            Ok(())
        }
    }
}
