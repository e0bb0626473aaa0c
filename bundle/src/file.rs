//! Files and folders that a step puts in place.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Blob, Digest, InvalidValue, is_default, serde_as_string};

/// Where a file's bytes come from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Blob(Blob),
    /// A Secret Manager version, `projects/P/secrets/S/versions/V`, fetched on the VM.
    Secret(String),
}

impl Content {
    /// Digest and size, whichever way the bytes are stored. A secret has neither.
    pub fn measure(&self) -> Option<(Digest, u64)> {
        match self {
            Self::Text(text) => Some((Digest::of(text), text.len() as u64)),
            Self::Blob(blob) => Some((blob.sha256, blob.size)),
            Self::Secret(_) => None,
        }
    }
}

/// One file, written at its step's turn with its parents created.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: Attributes,
    pub content: Content,
}

/// A path at which there must be no file or link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Absent {
    pub destination: Destination,
}

/// What is unset is kept from an existing file, and otherwise takes the step kind's default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attributes {
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<Mode>,
    /// A user name or number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    /// A group name or number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
}

/// A folder's contents, merged into the destination. Nothing that is there already is removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    pub destination: Destination,
    /// The mode is the top folder's; owner and group apply to every entry too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: Attributes,
    /// Each folder comes before what it holds.
    pub entries: Vec<TreeEntry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeEntry {
    /// Relative to the tree's destination.
    pub path: String,
    pub node: TreeNode,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum TreeNode {
    Folder { mode: Mode },
    File { mode: Mode, content: Content },
    Link { target: String },
}

impl Tree {
    /// The first entry that would leave the tree, repeat a path or lie under a non-folder.
    pub(crate) fn misplaced_entry(&self) -> Option<&str> {
        let mut is_folder = std::collections::HashMap::new();
        let misplaced = self.entries.iter().find(|entry| {
            let parent = entry.path.rsplit_once('/').map(|(parent, _)| parent);
            let folder = matches!(entry.node, TreeNode::Folder { .. });
            !is_plain_relative(&entry.path)
                || parent.is_some_and(|parent| is_folder.get(parent) != Some(&true))
                || is_folder.insert(entry.path.as_str(), folder).is_some()
        });
        misplaced.map(|entry| entry.path.as_str())
    }
}

fn is_plain_relative(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// A normalised absolute path, or a bare name in the run's temporary folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination(String);

impl Destination {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_temporary(&self) -> bool {
        !self.0.starts_with('/')
    }
}

impl FromStr for Destination {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let normal = match text.strip_prefix('/') {
            Some(rest) => is_plain_relative(rest),
            None => is_plain_relative(text) && !text.contains('/'),
        };
        normal
            .then(|| Self(text.to_owned()))
            .ok_or_else(|| InvalidValue::new(text, "a normalised absolute path or a bare name"))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_string!(Destination);

/// Permission bits, written in octal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode(u32);

impl Mode {
    /// Drops the file-type bits of an `st_mode`.
    pub const fn new(bits: u32) -> Self {
        Self(bits & 0o7777)
    }

    pub const fn bits(self) -> u32 {
        self.0
    }
}

impl FromStr for Mode {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let digits = matches!(text.len(), 3 | 4) && text.bytes().all(|b| b.is_ascii_digit());
        match u32::from_str_radix(text, 8) {
            Ok(bits) if digits => Ok(Self(bits)),
            _ => Err(InvalidValue::new(text, "a mode (3 or 4 octal digits)")),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

serde_as_string!(Mode);
