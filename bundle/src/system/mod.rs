//! The kinds of step that built-in options lower to. Each looks at the machine and changes only
//! what differs.

mod packages;
mod probe;

use serde::{Deserialize, Serialize};

pub use packages::{PackageSet, Packages, Refusal, Repository, SigningKey};
pub use probe::Probe;

use crate::{File, Script, Tree, is_default};

/// A configuration file, or some lines of one. Unlike a plain file, it is put back as it was when
/// a later bundle of the same key no longer has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    pub file: File,
    /// Must accept the new file, whose path is its last argument, before that replaces the old.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<Box<Script>>,
    /// The systemd units that need a restart when the file changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: Vec<String>,
}

/// How much of a file a [`Config`] owns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    File,
    /// A marked block at the end of the file.
    Block,
    /// A marked block at the end of this INI section. The section's own lines for the same keys
    /// are commented out.
    Section(String),
}

/// Enables systemd units, and makes the restarts that earlier steps owe them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Units {
    pub names: Vec<String>,
    /// Start them now, rather than at the next boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start: bool,
}

/// Runs a script when a goal does not hold, and fails if it still does not afterwards.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ensure {
    pub goal: Probe,
    pub script: Script,
    /// Put in place only when the script runs. Their folder is its last argument.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Option<Tree>,
    /// Where the script fetches from, for auditors. Nothing enforces it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fetches: Vec<String>,
}
