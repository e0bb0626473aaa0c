//! What the tasks of a compiled playbook do to files, mounts and kernel settings.

mod access;
mod archive;
mod copy;
mod edit;
mod kernel;

use serde::{Deserialize, Serialize};

pub use access::Access;
pub use archive::{Member, Members, Unpack, Unpacked};
pub use copy::{CopyFile, CopyRules, Origin, Safeguards};
pub use edit::{
    Block, Edit, IfMissing, Line, LineTest, OTHER_LETTERS, Piece, Position, Replace, RewriteLine,
    TextChange,
};
pub use kernel::{Mount, MountState, Sysctl};

use crate::{Content, PackedTree, TreeEntry, TreeNode, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOperation {
    Copy(CopyFile),
    Path(PathState),
    Edit(Edit),
    Unpack(Unpack),
    Unpacked(Unpacked),
    Sysctl(Sysctl),
    Mount(Mount),
}

/// `file`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathState {
    pub path: String,
    pub kind: PathKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    /// Whether `access` is for a link itself, and not for what it leads to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_follow: bool,
    /// Whether `access` is also for all that a folder holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: bool,
    /// Whether a link may replace a file, or lead nowhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PathKind {
    Absent,
    /// Whatever is there already.
    Existing,
    /// A file that is there already.
    File,
    Folder,
    Link(String),
    HardLink(String),
    /// The file is made if it is missing, and these of its times become the present.
    Touched {
        modified: bool,
        accessed: bool,
    },
}

impl FileOperation {
    /// The file or folder that the operation is about.
    pub fn path(&self) -> &str {
        match self {
            Self::Copy(CopyFile { path, .. })
            | Self::Path(PathState { path, .. })
            | Self::Edit(Edit { path, .. })
            | Self::Unpack(Unpack { folder: path, .. })
            | Self::Sysctl(Sysctl { file: path, .. })
            | Self::Mount(Mount { path, .. }) => path,
            Self::Unpacked(it) => it.tree.destination.as_str(),
        }
    }

    /// The paths that the operation writes, or writes into.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::Mount(mount) => vec![&mount.fstab],
            _ => vec![self.path()],
        }
    }

    /// Every file that the operation carries, with the path it is written to.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        if let Self::Unpacked(it) = self {
            return vec![(format!("the owners and times in {}", it.tree.destination), &it.members)];
        }
        let (Self::Copy(CopyFile { origin, path, .. })
        | Self::Unpack(Unpack { origin, folder: path, .. })) = self
        else {
            return Vec::new();
        };
        let file = |entry: &'_ TreeEntry| format!("{}/{}", path.trim_end_matches('/'), entry.path);
        match origin {
            Origin::Bundle(content) => vec![(path.clone(), content)],
            Origin::Folder(entries) => (entries.iter())
                .filter_map(|entry| match &entry.node {
                    TreeNode::File { content, .. } => Some((file(entry), content)),
                    TreeNode::Folder { .. } | TreeNode::Link { .. } => None,
                })
                .collect(),
            Origin::Node(_) => Vec::new(),
        }
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        if let Self::Unpacked(it) = self {
            return vec![&mut it.members];
        }
        let (Self::Copy(CopyFile { origin, .. }) | Self::Unpack(Unpack { origin, .. })) = self
        else {
            return Vec::new();
        };
        match origin {
            Origin::Bundle(content) => vec![content],
            Origin::Folder(entries) => (entries.iter_mut())
                .filter_map(|entry| match &mut entry.node {
                    TreeNode::File { content, .. } => Some(content),
                    TreeNode::Folder { .. } | TreeNode::Link { .. } => None,
                })
                .collect(),
            Origin::Node(_) => Vec::new(),
        }
    }

    pub(crate) fn packed_tree(&self) -> Option<&PackedTree> {
        if let Self::Unpacked(it) = self { Some(&it.tree) } else { None }
    }

    /// Downloads are made on the author's machine, so a node asks for none.
    pub(crate) fn urls(&self) -> Vec<&str> {
        Vec::new()
    }
}
