//! One task of a compiled playbook.

mod command;
pub mod files;
mod node_fact;
pub mod system;

use std::collections::BTreeMap;
use std::fmt;

pub use command::Command;
pub use files::FileOperation;
pub use node_fact::NodeFact;
use serde::{Deserialize, Serialize};
pub use system::SystemOperation;

use crate::{Arch, Base, Content, Destination, PackedTree, is_default};

/// What the ids of the author's own runners start with.
pub(crate) const RUNNER_PREFIX: &str = "runner:";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The destination of the playbook's runner.
    pub playbook: Destination,
    pub name: String,
    /// Where the task starts in its playbook. This is no part of the step's fingerprint.
    pub line: u32,
    /// The systems that the task is for. Empty: all that the bundle runs on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_on: Vec<System>,
    /// Set for a handler, which runs only while a task has notified this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handler: Option<String>,
    /// The handlers that a change makes due.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_errors: bool,
    /// Whether the task counts as a change, whatever it did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_when: Option<bool>,
    /// For every program that the task starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: BTreeMap<String, String>,
    /// The facts whose placeholders the VM replaces in the operations and the environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_facts: Vec<NodeFact>,
    /// One for each item of a loop. All are tried, even after one has failed. A task whose
    /// condition is false has none.
    pub operations: Vec<Operation>,
}

/// What is unset may be anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct System {
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<Base>,
    #[serde(skip_serializing_if = "is_default")]
    pub arch: Option<Arch>,
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.base.as_ref().map(Base::to_string), self.arch.map(|it| it.to_string())];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
    }
}

/// One call of a module.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Files(FileOperation),
    System(SystemOperation),
    Command(Command),
    /// Writes this message to the log.
    Print(String),
    /// Fails with this message.
    Fail(String),
}

impl Task {
    /// The id of the step that follows the playbook's tasks, and stands for its runner.
    pub fn playbook_step(&self) -> String {
        format!("{}{}", RUNNER_PREFIX, self.playbook)
    }

    /// Every file that the task carries, with the path it is written to.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        self.gather(FileOperation::contents, SystemOperation::contents)
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        let contents = self.operations.iter_mut().flat_map(|operation| match operation {
            Operation::Files(it) => it.contents_mut(),
            Operation::System(it) => it.contents_mut(),
            Operation::Command(_) | Operation::Print(_) | Operation::Fail(_) => Vec::new(),
        });
        contents.collect()
    }

    /// The archive that the task unpacks. The compiler allows no more than one.
    pub(crate) fn packed_tree(&self) -> Option<&PackedTree> {
        self.operations.iter().find_map(Operation::packed_tree)
    }

    /// The files that the task writes or edits, where the playbook names them.
    pub fn paths(&self) -> Vec<&str> {
        self.gather(FileOperation::paths, SystemOperation::paths)
    }

    pub(crate) fn packages(&self) -> Vec<&str> {
        self.gather(|_| Vec::new(), SystemOperation::packages)
    }

    pub(crate) fn urls(&self) -> Vec<&str> {
        self.gather(FileOperation::urls, SystemOperation::urls)
    }

    fn gather<'a, T>(
        &'a self,
        files: fn(&'a FileOperation) -> Vec<T>,
        system: fn(&'a SystemOperation) -> Vec<T>,
    ) -> Vec<T> {
        let found = self.operations.iter().flat_map(|operation| match operation {
            Operation::Files(it) => files(it),
            Operation::System(it) => system(it),
            Operation::Command(_) | Operation::Print(_) | Operation::Fail(_) => Vec::new(),
        });
        found.collect()
    }
}

impl Operation {
    pub fn packed_tree(&self) -> Option<&PackedTree> {
        if let Self::Files(it) = self { it.packed_tree() } else { None }
    }
}
