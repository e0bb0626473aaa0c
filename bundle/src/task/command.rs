//! The `command` and `shell` modules.

use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Command {
    /// For `shell`, this is the shell, `-c` and the script.
    pub argv: Vec<String>,
    /// Whether `$NAME` and a leading `~` in each word are replaced on the VM.
    #[serde(skip_serializing_if = "is_default")]
    pub expands: bool,
    /// Unset: the playbook's folder.
    #[serde(skip_serializing_if = "is_default")]
    pub chdir: Option<String>,
    /// The command does not run if this glob matches something.
    #[serde(skip_serializing_if = "is_default")]
    pub creates: Option<String>,
    /// The command runs only if this glob matches something.
    #[serde(skip_serializing_if = "is_default")]
    pub removes: Option<String>,
    /// Unset: root.
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
}
