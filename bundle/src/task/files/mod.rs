//! What the tasks of a compiled playbook do to files, mounts and kernel settings.

mod access;
mod edit;

use serde::{Deserialize, Serialize};

pub use access::Access;
pub use edit::{
    Block, Edit, IfMissing, Line, LineTest, OTHER_LETTERS, Piece, Position, Replace, RewriteLine,
    TextChange,
};

use crate::{Content, Digest, PackedTree, TreeEntry, TreeNode, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOperation {
    Copy(CopyFile),
    Path(PathState),
    Edit(Edit),
    Unpack(Unpack),
    Sysctl(Sysctl),
    Mount(Mount),
}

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

/// `unarchive`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unpack {
    pub origin: Origin,
    pub folder: String,
    /// Nothing is done if this path exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creates: Option<String>,
    /// For `tar`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sysctl {
    pub name: String,
    /// Without one, the setting is removed from the file.
    pub value: Option<String>,
    pub file: String,
    /// Whether the kernel is given the whole file after a change.
    pub reload: bool,
    /// Whether the kernel is given this one value.
    pub set: bool,
    pub ignores_unknown: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: String,
    pub state: MountState,
    pub source: Option<String>,
    /// The last four fields of the line in fstab: type, options, dump and pass.
    pub fields: Vec<String>,
    pub fstab: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MountState {
    /// In fstab, and mounted.
    Mounted,
    InFstab,
    Unmounted,
    NotInFstab,
    /// Not in fstab, not mounted, and without its folder.
    Absent,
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
        None
    }

    /// Downloads are made on the author's machine, so a node asks for none.
    pub(crate) fn urls(&self) -> Vec<&str> {
        Vec::new()
    }
}
