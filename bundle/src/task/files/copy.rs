//! Whole files, and where their bytes come from.

use serde::{Deserialize, Serialize};

use super::access::Access;
use crate::{Content, Digest, TreeEntry, is_default};

/// Where the bytes of a file or archive are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Bundle(Content),
    /// The folders and files of a folder from the bundle.
    Folder(Vec<TreeEntry>),
    /// A folder with a slash at its end stands for what it holds.
    Node(String),
}

/// What happens before a file gets new content.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Safeguards {
    /// A command that must accept the new content, whose path takes the place of `%s`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validate: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: bool,
}

/// `copy`, `template` and `get_url`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CopyFile {
    pub origin: Origin,
    /// With a slash at its end, a folder that is made if it is missing.
    pub path: String,
    /// The name that a file from the bundle gets if `path` is a folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: CopyRules,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder_mode: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_existing: bool,
    /// Whether a link at `path` is followed, and not replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub safeguards: Safeguards,
}

/// Ansible's ways to copy differ in how they treat links, folders and unset modes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum CopyRules {
    #[default]
    Copy,
    RemoteSource,
    Download,
    /// The file at `path` must still be the template that was rendered.
    Template {
        path: String,
        sha256: Digest,
    },
}
