//! The bundle format: what a manifest says, where its objects live and how they are verified.
//!
//! This crate does no I/O. [`Verified`] is the only proof that a manifest may be run, and
//! [`verify`] is the only way to get one.

mod action;
mod blob;
mod compression;
mod digest;
pub mod envelope;
pub mod errors;
mod file;
mod fingerprint;
mod identity;
mod key;
pub mod layout;
pub mod limits;
mod local_ssd;
mod manifest;
mod origin;
mod packed_tree;
mod proxy;
pub mod recording;
pub mod report;
mod requirements;
mod script;
mod step;
pub mod stub;
mod system;
pub mod task;
mod upgrade;
mod verify;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use action::Action;
pub use blob::{Blob, BlobHasher, Chunk};
pub use compression::Compression;
pub use digest::{Digest, Hasher};
pub use file::{Absent, Attributes, Content, Destination, File, Mode, Tree, TreeEntry, TreeNode};
pub use identity::{BundleKey, BundleStage, path_segment};
pub use key::{Algorithm, PublicKey};
pub use layout::Location;
pub use local_ssd::LocalSsd;
pub use manifest::{BuiltWith, FORMAT, Manifest, ManifestError};
pub use origin::Origin;
pub use packed_tree::{CompressedFile, IndexError, IndexLine, PackedTree, TreeIndex};
pub use proxy::Proxy;
pub use requirements::{Arch, Base, Condition, Constraints, OsFamily};
pub use script::{Arg, Interpreter, Script};
pub use step::{OnFailure, Policy, RunPolicy, Step, StepStage};
pub use system::{
    Config, Ensure, PackageSet, Packages, Probe, Refusal, Repository, Scope, SigningKey, Units,
};
pub use task::Task;
pub use verify::{Pins, Verified, VerifyError, verify};

/// A value whose text does not have the form its type needs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidValue {
    text: String,
    expected: &'static str,
}

impl InvalidValue {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(200).collect(), expected }
    }
}

/// Stores a type as the string that its `Display` writes and its `FromStr` accepts.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_string;

/// Defaults are left out of a manifest, so adding a field changes no digest or fingerprint.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The `format` of a stored JSON object, whatever else it holds.
pub fn format_of(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }

    serde_json::from_slice(json).map(|Versioned { format }| format)
}

/// Locks a mutex even if a thread has panicked with it, since that panic is reported on its own.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
