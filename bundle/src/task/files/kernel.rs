//! `sysctl` and `mount`.

use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sysctl {
    pub name: String,
    /// Without one, the setting is removed from the file.
    pub value: Option<String>,
    pub file: String,
    /// Whether the kernel is given the whole file after a change.
    pub reload: bool,
    /// Whether the kernel is given this one value.
    pub set: bool,
    pub ignores_unknown: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: String,
    pub state: MountState,
    pub source: Option<String>,
    /// The last four fields of the line in fstab: type, options, dump and pass.
    pub fields: Vec<String>,
    pub fstab: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MountState {
    /// In fstab, and mounted.
    Mounted,
    InFstab,
    Unmounted,
    NotInFstab,
    /// Not in fstab, not mounted, and without its folder.
    Absent,
}
