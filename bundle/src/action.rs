//! What a step does, and the files, packages and URLs that come with that.

// A new kind of step must not compile until each match here says what it carries.
#![deny(clippy::wildcard_enum_match_arm)]

use serde::{Deserialize, Serialize};

use crate::recording::RecordedPackages;
use crate::{
    Absent, Blob, Config, Content, Destination, Ensure, File, LocalSsd, Packages, PackedTree,
    Script, Task, Tree, TreeNode, Units,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    File(File),
    Tree(Tree),
    PackedTree(PackedTree),
    Absent(Absent),
    Script(Script),
    Task(Task),
    Packages(Packages),
    Config(Config),
    Units(Units),
    Ensure(Ensure),
    LocalSsd(LocalSsd),
    RecordedPackages(RecordedPackages),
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
    /// The script that is the whole of the action.
    pub fn script(&self) -> Option<&Script> {
        if let Self::Script(script) = self { Some(script) } else { None }
    }

    pub fn task(&self) -> Option<&Task> {
        self.parts().task
    }

    /// Where a runner's file or folder goes. `None` for a built-in step and for a task.
    pub fn destination(&self) -> Option<&Destination> {
        match self {
            Self::File(file) | Self::Script(Script { file, .. }) => Some(&file.destination),
            Self::Tree(Tree { destination, .. })
            | Self::PackedTree(PackedTree { destination, .. })
            | Self::Absent(Absent { destination }) => Some(destination),
            Self::Packages(_)
            | Self::Config(_)
            | Self::Units(_)
            | Self::Ensure(_)
            | Self::LocalSsd(_)
            | Self::RecordedPackages(_)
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
            Self::Script(script) => Parts { script: Some(script), ..none },
            Self::Packages(it) => Parts { packages: it.names(), urls: it.urls(), ..none },
            Self::Config(it) => Parts { file: Some(&it.file), script: it.check.as_deref(), ..none },
            Self::Ensure(it) => {
                let urls = it.fetches.iter().map(String::as_str).collect();
                Parts { script: Some(&it.script), tree: it.inputs.as_ref(), urls, ..none }
            }
            Self::PackedTree(tree) => Parts { packed_tree: Some(tree), ..none },
            Self::Task(it) => {
                let (packed_tree, packages, urls) = (it.packed_tree(), it.packages(), it.urls());
                Parts { task: Some(it), packed_tree, packages, urls, ..none }
            }
            Self::Units(_) | Self::LocalSsd(_) | Self::Absent(_) | Self::RecordedPackages(_) => {
                none
            }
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
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        let (file, script, tree) = match self {
            Self::File(file) => (Some(file), None, None),
            Self::Tree(tree) => (None, None, Some(tree)),
            Self::Script(script) => (None, Some(script), None),
            Self::Config(config) => (Some(&mut config.file), config.check.as_deref_mut(), None),
            Self::Ensure(ensure) => (None, Some(&mut ensure.script), ensure.inputs.as_mut()),
            Self::Task(task) => return task.contents_mut(),
            Self::Packages(_)
            | Self::Units(_)
            | Self::LocalSsd(_)
            | Self::RecordedPackages(_)
            | Self::PackedTree(_)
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
