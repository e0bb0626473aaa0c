//! What the modules for files do.

use serde::{Deserialize, Serialize};

use crate::{Content, PackedTree};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOperation {}

impl FileOperation {
    /// Every file that the operation carries, with the path it is written to.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        match *self {}
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        match *self {}
    }

    pub(crate) fn packed_tree(&self) -> Option<&PackedTree> {
        match *self {}
    }

    pub(crate) fn urls(&self) -> Vec<&str> {
        match *self {}
    }
}
