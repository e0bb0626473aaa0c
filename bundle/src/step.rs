//! Steps: the one unit that plans, audits, the engine and the journal all speak of.

// A new kind of step must not compile until each match here says what it carries.
#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Absent, Blob, Condition, Config, Content, Destination, Digest, Ensure, File, Hasher, LocalSsd,
    Origin, Packages, PackedTree, Pinned, Playbook, Script, ScriptAs, Task, Tree, TreeNode, Units,
    is_default,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// `runner:DESTINATION`, or `OPTION.PART` for a built-in option.
    pub id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Condition,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    pub action: Action,
}

/// The one list of the kinds of step, which it passes to the macro `$declare`. Each entry is a type
/// of this crate, and the file in `runners/src/kinds` that carries it out.
#[macro_export]
macro_rules! with_step_kinds {
    ($declare:ident) => {
        $declare! {
            File in file,
            Tree in tree,
            Script in script,
            Packages in packages,
            Config in config,
            Units in units,
            Ensure in ensure,
            LocalSsd in local_ssd,
            PackedTree in packed_tree,
            ScriptAs in script_as,
            Absent in absent,
            Watching in watching,
            Pinned in pinned,
            Task in task,
            Playbook in playbook,
            Prune in prune,
        }
    };
}

macro_rules! declare_action {
    ($($kind:ident in $file:ident,)*) => {
        /// What a step does. Each variant holds the type of the same name.
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Action {
            $($kind($kind),)*
        }
    };
}

with_step_kinds!(declare_action);

/// An action that counts as changed whenever one of some earlier steps does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watching {
    /// The ids of those steps, each with its fingerprint.
    pub watched: BTreeMap<String, Digest>,
    pub action: Box<Action>,
}

/// Its presence makes a VM keep what runners replace, and undo the runners that are gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prune {}

/// When a step runs and what follows it. None of this is part of its fingerprint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(skip_serializing_if = "is_default")]
    pub run: RunPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: StepStage,
    /// Reboot after the step succeeds. Implies [`RunPolicy::Once`].
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: bool,
    /// For each attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<u64>,
    /// Attempts after the first.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunPolicy {
    #[default]
    Always,
    Once,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStage {
    #[default]
    Any,
    /// Baked into an image, and run once at boot only where the image lacks it.
    Image,
    /// Never part of a bake.
    Boot,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Stop,
    Continue,
}

impl Step {
    /// What the ids of the author's own runners start with.
    pub const RUNNER_PREFIX: &str = "runner:";

    pub fn new(id: impl Into<String>, action: Action) -> Self {
        Self { id: id.into(), when: Condition::default(), policy: Policy::default(), action }
    }

    pub fn is_runner(&self) -> bool {
        self.id.starts_with(Self::RUNNER_PREFIX)
    }

    /// Identifies what the step does. Journals and receipts store it, so it must never change
    /// for an existing action, nor depend on whether content is inline.
    pub fn fingerprint(&self) -> Digest {
        self.action.fingerprint()
    }
}

/// What an action carries, whatever its kind. Audits, diffs and downloads all go by this.
#[derive(Default)]
pub(crate) struct Parts<'a> {
    file: Option<&'a File>,
    script: Option<&'a Script>,
    pub tree: Option<&'a Tree>,
    packed_tree: Option<&'a PackedTree>,
    task: Option<&'a Task>,
    packages: Vec<&'a str>,
    urls: Vec<&'a str>,
}

impl Action {
    fn fingerprint(&self) -> Digest {
        let mut hasher = Hasher::default();
        let written = if let Self::PackedTree(tree) = self {
            return tree.fingerprint;
        } else if let Self::Pinned(pinned) = self {
            return pinned.action.fingerprint();
        } else if let Self::Watching(Watching { watched, action }) = self {
            serde_json::to_writer(&mut hasher, &(watched, action.fingerprint()))
        } else if let Self::Playbook(Playbook { script }) = self {
            return Self::Script(script.clone()).fingerprint();
        } else {
            let mut action = self.clone();
            if let Self::Task(task) = &mut action {
                task.line = 0;
            }
            for content in action.contents_mut() {
                if let Some((sha256, size)) = content.measure() {
                    *content = Content::Blob(Blob::unchunked(sha256, size));
                }
            }
            serde_json::to_writer(&mut hasher, &action)
        };
        written.expect("an action has only string keys");
        hasher.finish()
    }

    /// The oldest format of manifest that has this kind of step.
    pub fn format(&self) -> u32 {
        let is_in_the_first = matches!(
            self,
            Self::File(_)
                | Self::Tree(_)
                | Self::Script(_)
                | Self::Packages(_)
                | Self::Config(_)
                | Self::Units(_)
                | Self::Ensure(_)
                | Self::LocalSsd(_)
        );
        if is_in_the_first { 1 } else { 2 }
    }

    /// The action without the lists of what it watches and where its files came from.
    pub fn work(&self) -> &Self {
        self.wrapped().map_or(self, Self::work)
    }

    /// The ids of the steps that the action watches.
    pub fn watched(&self) -> Vec<&str> {
        if let Self::Watching(watching) = self {
            return watching.watched.keys().map(String::as_str).collect();
        }
        self.wrapped().map(Self::watched).unwrap_or_default()
    }

    /// Where the files came from that the author's machine downloaded.
    pub fn origins(&self) -> &[Origin] {
        if let Self::Pinned(pinned) = self {
            return &pinned.origins;
        }
        self.wrapped().map(Self::origins).unwrap_or_default()
    }

    fn wrapped(&self) -> Option<&Self> {
        let (Self::Watching(Watching { action, .. }) | Self::Pinned(Pinned { action, .. })) = self
        else {
            return None;
        };
        Some(action)
    }

    /// The script that is the whole of the action, whoever runs it.
    pub fn script(&self) -> Option<&Script> {
        matches!(self.work(), Self::Script(_) | Self::ScriptAs(_) | Self::Playbook(_))
            .then(|| self.parts().script)?
    }

    pub fn task(&self) -> Option<&Task> {
        self.parts().task
    }

    /// Where a runner's file or folder goes. `None` for a built-in step and for a task.
    pub fn destination(&self) -> Option<&Destination> {
        match self {
            Self::File(file)
            | Self::Script(Script { file, .. })
            | Self::Playbook(Playbook { script: Script { file, .. } })
            | Self::ScriptAs(ScriptAs { script: Script { file, .. }, .. }) => {
                Some(&file.destination)
            }
            Self::Tree(Tree { destination, .. })
            | Self::PackedTree(PackedTree { destination, .. })
            | Self::Absent(Absent { destination }) => Some(destination),
            Self::Watching(watching) => watching.action.destination(),
            Self::Pinned(pinned) => pinned.action.destination(),
            Self::Packages(_)
            | Self::Config(_)
            | Self::Units(_)
            | Self::Ensure(_)
            | Self::LocalSsd(_)
            | Self::Prune(_)
            | Self::Task(_) => None,
        }
    }

    /// The tree whose files [`Self::contents`] cannot list, because only its index has them.
    pub fn packed_tree(&self) -> Option<&PackedTree> {
        self.parts().packed_tree
    }

    pub(crate) fn parts(&self) -> Parts<'_> {
        let none = Parts::default();
        match self {
            Self::File(file) => Parts { file: Some(file), ..none },
            Self::Tree(tree) => Parts { tree: Some(tree), ..none },
            Self::Script(script) | Self::Playbook(Playbook { script }) => {
                Parts { script: Some(script), ..none }
            }
            Self::Packages(it) => Parts { packages: it.names(), urls: it.urls(), ..none },
            Self::Config(it) => Parts { file: Some(&it.file), script: it.check.as_deref(), ..none },
            Self::Ensure(it) => {
                let urls = it.fetches.iter().map(String::as_str).collect();
                Parts { script: Some(&it.script), tree: it.inputs.as_ref(), urls, ..none }
            }
            Self::PackedTree(tree) => Parts { packed_tree: Some(tree), ..none },
            Self::ScriptAs(it) => Parts { script: Some(&it.script), ..none },
            Self::Watching(it) => it.action.parts(),
            Self::Pinned(it) => it.action.parts(),
            Self::Task(it) => {
                let (packed_tree, packages, urls) = (it.packed_tree(), it.packages(), it.urls());
                Parts { task: Some(it), packed_tree, packages, urls, ..none }
            }
            Self::Units(_) | Self::LocalSsd(_) | Self::Absent(_) | Self::Prune(_) => none,
        }
    }

    /// Every file that the action carries, with the path it is written to.
    pub fn contents(&self) -> Vec<(String, &Content)> {
        let Parts { file, script, tree, task, .. } = self.parts();
        let files = file.into_iter().chain(script.map(|script| &script.file));
        let in_tree = tree.into_iter().flat_map(|tree| {
            tree.entries.iter().filter_map(|entry| match &entry.node {
                TreeNode::File { content, .. } => {
                    Some((format!("{}/{}", tree.destination, entry.path), content))
                }
                TreeNode::Folder { .. } | TreeNode::Link { .. } => None,
            })
        });
        let files = files.map(|file| (file.destination.to_string(), &file.content));
        files.chain(in_tree).chain(task.into_iter().flat_map(Task::contents)).collect()
    }

    /// The same files as [`Self::contents`], for the fingerprint to replace by their digests.
    fn contents_mut(&mut self) -> Vec<&mut Content> {
        let (file, script, tree) = match self {
            Self::File(file) => (Some(file), None, None),
            Self::Tree(tree) => (None, None, Some(tree)),
            Self::Script(script) | Self::Playbook(Playbook { script }) => {
                (None, Some(script), None)
            }
            Self::Config(config) => (Some(&mut config.file), config.check.as_deref_mut(), None),
            Self::Ensure(ensure) => (None, Some(&mut ensure.script), ensure.inputs.as_mut()),
            Self::ScriptAs(it) => (None, Some(&mut it.script), None),
            Self::Watching(it) => return it.action.contents_mut(),
            Self::Pinned(it) => return it.action.contents_mut(),
            Self::Task(task) => return task.contents_mut(),
            Self::Packages(_)
            | Self::Units(_)
            | Self::LocalSsd(_)
            | Self::PackedTree(_)
            | Self::Prune(_)
            | Self::Absent(_) => (None, None, None),
        };
        let files = file.into_iter().chain(script.map(|script| &mut script.file));
        let entries = tree.into_iter().flat_map(|tree| &mut tree.entries);
        let in_tree = entries.filter_map(|entry| match &mut entry.node {
            TreeNode::File { content, .. } => Some(content),
            TreeNode::Folder { .. } | TreeNode::Link { .. } => None,
        });
        files.map(|file| &mut file.content).chain(in_tree).collect()
    }

    /// Every package that the action may install, on any OS.
    pub fn packages(&self) -> Vec<&str> {
        self.parts().packages
    }

    /// The places outside the bundle that a built-in step may fetch from, besides the machine's
    /// own repositories. What an author's script fetches cannot be known.
    pub fn urls(&self) -> Vec<&str> {
        self.parts().urls
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let files = self.contents().into_iter().filter_map(|(_, content)| match content {
            Content::Blob(blob) => Some(blob),
            Content::Text(_) | Content::Secret(_) => None,
        });
        files.chain(self.packed_tree().into_iter().flat_map(PackedTree::blobs))
    }
}
