//! A file that is written and then run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Content, File, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub interpreter: Interpreter,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Arg>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Variable names, each with the Secret Manager version that fills it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: BTreeMap<String, String>,
    /// A user name or number. Unset: root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// The absolute path of the folder that it starts in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    pub file: File,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interpreter {
    /// What the file's shebang names, or bash when it has none.
    Shell,
    /// [`Interpreter::ANSIBLE_COMMAND`], then the file.
    Ansible,
}

impl Interpreter {
    pub const ANSIBLE_COMMAND: [&str; 5] = [
        "ansible-playbook",
        "--connection=local",
        "--inventory=localhost,",
        "--limit",
        "localhost",
    ];
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Arg {
    /// Exactly one word.
    Literal(String),
    /// One bash word, which becomes any number of words on the VM. The compiler has quoted
    /// everything in it but the variables, command substitutions and globs.
    Expand { expand: String },
}

impl Arg {
    pub fn text(&self) -> &str {
        let (Self::Literal(word) | Self::Expand { expand: word }) = self;
        word
    }
}

impl Script {
    /// Its arguments, the values of its variables, and its text if the manifest holds that.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let text = if let Content::Text(text) = &self.file.content { Some(text) } else { None };
        self.args.iter().map(Arg::text).chain(self.env.values().chain(text).map(String::as_str))
    }
}
