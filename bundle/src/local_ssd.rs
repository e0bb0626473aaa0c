//! One filesystem across all of a VM's local SSDs.

use serde::{Deserialize, Serialize};

use crate::{Destination, Mode};

/// Reuses the RAID 0 array `localssd`, or builds it on blank disks, and mounts it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocalSsd {
    pub mountpoint: Destination,
    pub fs_type: String,
    pub permissions: Mode,
}

impl LocalSsd {
    /// Where the units that run without a startup script find these settings, as JSON.
    pub const SETTINGS_FILE: &str = "/etc/bootpack/local-ssd.json";
}
