//! Where a file came from that the author's machine downloaded.

use serde::{Deserialize, Serialize};

use crate::{Digest, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// Without the user, the password and the query.
    pub url: String,
    /// Of the file as it was downloaded. Only a plan can lack it, or the size.
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
    /// The store has no copy: VMs read the `gs://` object at `url`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
}
