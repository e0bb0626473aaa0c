//! Whose bundle it is, and for which stage.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, is_default};

/// What a VM keys its lock, journal and status by. It outlives any one bundle's digest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BundleKey {
    pub deployment: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BundleStage {
    #[default]
    Boot,
    /// For an image build: the VM leaves a receipt, and no state of its own.
    Image,
}

impl BundleKey {
    /// `DEPLOYMENT/NAME`: the folder in a store, which all roles share.
    pub fn store_folder(&self) -> String {
        format!("{}/{}", path_segment(&self.deployment), path_segment(&self.name))
    }
}

impl fmt::Display for BundleKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.store_folder())?;
        self.role.iter().try_for_each(|role| write!(f, "@{}", path_segment(role)))
    }
}

/// Any name as one short, harmless part of a path. Ordinary names stay as they are; the others
/// gain a digest, so that different names stay apart.
pub fn path_segment(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if (1..=63).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with(['.', '-'])
    {
        return name.to_owned();
    }
    let readable = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("{}~{}", readable.take(40).collect::<String>(), &Digest::of(name).to_string()[..16])
}
