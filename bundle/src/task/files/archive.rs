//! `unarchive`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::copy::Origin;
use crate::{Content, Digest, Mode, PackedTree, is_default};

/// A tar archive that the node's own `tar` unpacks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unpack {
    pub origin: Origin,
    pub folder: String,
    /// Nothing is done if this path exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creates: Option<String>,
    /// For `tar`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
}

/// An archive that the compiler has unpacked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unpacked {
    pub tree: Box<PackedTree>,
    /// [`Members`] as JSON.
    pub members: Content,
    /// A file on the node that must still be the archive, if it exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stands_for: Option<(String, Digest)>,
    /// Nothing is done if this path exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creates: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
}

/// What an archive says about its entries, and a tree does not. The destination's path is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Members {
    /// A folder that the archive only implies is not among these.
    pub listed: BTreeMap<String, Member>,
    /// The other folders that get the task's owner and mode.
    pub tops: BTreeSet<String>,
    /// Set if the archive lists the destination itself, as `./`.
    pub top_mode: Option<Mode>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Member {
    /// A name, and the number that counts on a machine without that name.
    pub owner: (String, u32),
    pub group: (String, u32),
    /// Seconds and nanoseconds since 1970.
    pub modified: (i64, u32),
    /// The entry that this one is a hard link to.
    #[serde(skip_serializing_if = "is_default")]
    pub same_as: Option<String>,
}
