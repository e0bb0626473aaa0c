//! One task of a compiled playbook.

use serde::{Deserialize, Serialize};

use crate::Content;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {}

impl Task {
    /// Every file that the task carries, with the path it is written to.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        Vec::new()
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        Vec::new()
    }

    /// The archive that the task unpacks.
    pub(crate) fn packed_tree(&self) -> Option<&crate::PackedTree> {
        None
    }

    pub(crate) fn packages(&self) -> Vec<&str> {
        Vec::new()
    }

    pub(crate) fn urls(&self) -> Vec<&str> {
        Vec::new()
    }
}
