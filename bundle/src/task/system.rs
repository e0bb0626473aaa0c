//! What the modules for packages, services and accounts do.

use serde::{Deserialize, Serialize};

use crate::Content;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemOperation {}

impl SystemOperation {
    /// Every file that the operation carries, with the path it is written to.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        match *self {}
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        match *self {}
    }

    pub(crate) fn packages(&self) -> Vec<&str> {
        match *self {}
    }

    pub(crate) fn urls(&self) -> Vec<&str> {
        match *self {}
    }
}
