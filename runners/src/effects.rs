//! What a step reads, writes and runs. The engine goes by this, and never by the kind of a step.

mod naming;

use std::path::{Path, PathBuf};

use bootpack_bundle::{Attributes, Content, Digest, Mode, PackedTree, Scope, TreeEntry, TreeNode};
use serde::{Deserialize, Serialize};

use crate::disk::{Held, Rights};
use crate::owed::Debt;

#[derive(Default)]
pub struct Effects {
    pub reach: Reach,
    /// A task has one for each item of its loop, and any other step has one.
    pub parts: Vec<Part>,
    /// The paths whose content it takes from the machine.
    pub reads: Vec<PathBuf>,
    /// The folders that show another filesystem once it has changed something.
    pub mounts: Vec<PathBuf>,
    /// The text, arguments and variables of the code that it runs.
    pub words: String,
    /// The folders in which that code starts.
    pub starts_in: Vec<PathBuf>,
    /// For a handler, the debt without which it does nothing.
    pub awaits: Option<Debt>,
    /// The Secret Manager versions that it fetches.
    pub secrets: Vec<String>,
    /// Names what cannot be taken back once the step is gone, such as `the user slurm`.
    pub stays: Vec<String>,
}

/// How much of the machine a step can change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Only the paths that it claims.
    #[default]
    Paths,
    /// Also what it reaches through the system's programs, in ways that it can check.
    System,
    /// Anything, since it runs the author's code.
    Code,
}

/// One piece of a step's work, which makes its claims together.
#[derive(Default)]
pub struct Part {
    /// Identifies the work wherever it stands in a bundle. Unset: the step's fingerprint does.
    pub identity: Option<Digest>,
    pub writes: Vec<Write>,
    /// A tree whose further writes only its index lists.
    pub packed: Option<PackedTree>,
    /// For the paths that only show when it runs.
    pub named: Named,
    /// What a new file gets if the step names no mode, where that is not the usual one.
    pub default_mode: Option<Mode>,
    /// It does nothing if this path exists, so its files are their users' once it has made them.
    pub guard: Option<PathBuf>,
    /// What becomes due when its work is taken back.
    pub owes: Vec<Debt>,
}

#[derive(Debug, Clone)]
pub struct Write {
    pub target: Target,
    pub how: How,
    /// What the target holds afterwards, as far as the step alone tells.
    pub held: Held,
    pub named: Named,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Path(PathBuf),
    /// With the name of the unit or package.
    Setting(Setting, String),
}

/// A state of the system that is no file of ours. They are taken back in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// `masked` or `unmasked`.
    UnitMask,
    /// `enabled` or `disabled`.
    UnitStart,
    /// What dpkg has for the package, such as `hold`.
    PackageSelection,
    /// The version that is installed.
    PackageVersion,
}

/// A node stores these, so a variant's name and form must stay as they are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    /// The result does not depend on what was there.
    #[default]
    Whole,
    /// The result has some of the text that was there.
    Edit,
    /// An edit between marks, which can be taken out whatever else has changed.
    Block(Box<Scope>),
    /// Only the mode or the owner changes.
    Attributes,
    /// The step changed the path without claiming it, as a script does.
    Unclaimed,
}

/// Which attributes a step sets itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u8", into = "u8")]
pub struct Named {
    pub mode: bool,
    pub owner: bool,
    pub group: bool,
}

impl Named {
    pub const ALL: Self = Self { mode: true, owner: true, group: true };

    pub fn of(attributes: &Attributes) -> Self {
        let Attributes { mode, owner, group } = attributes;
        Self { mode: mode.is_some(), owner: owner.is_some(), group: group.is_some() }
    }

    /// The attributes in which the two differ.
    pub fn between(left: Rights, right: Rights) -> Self {
        Self { mode: left.0 != right.0, owner: left.1 != right.1, group: left.2 != right.2 }
    }

    pub fn or(self, other: Self) -> Self {
        (u8::from(self) | u8::from(other)).into()
    }

    pub fn without(self, other: Self) -> Self {
        (u8::from(self) & !u8::from(other)).into()
    }
}

impl From<u8> for Named {
    fn from(bits: u8) -> Self {
        Self { mode: bits & 1 != 0, owner: bits & 2 != 0, group: bits & 4 != 0 }
    }
}

impl From<Named> for u8 {
    fn from(named: Named) -> Self {
        u8::from(named.mode) | u8::from(named.owner) << 1 | u8::from(named.group) << 2
    }
}

impl Write {
    pub fn path(path: impl Into<PathBuf>, how: How, held: Held, named: Named) -> Self {
        Self { target: Target::Path(path.into()), how, held, named }
    }

    pub fn file(path: impl Into<PathBuf>, content: &Content, named: Named) -> Self {
        let held = content.measure().map_or(Held::Unknown, |(digest, _)| Held::File(digest));
        Self::path(path, How::Whole, held, named)
    }

    pub fn entry(top: &Path, entry: &TreeEntry, named: Named) -> Self {
        let path = top.join(&entry.path);
        match &entry.node {
            TreeNode::File { content, .. } => Self::file(path, content, named),
            TreeNode::Folder { .. } => Self::path(path, How::Whole, Held::Folder, named),
            TreeNode::Link { target } => {
                Self::path(path, How::Whole, Held::Link(target.into()), named)
            }
        }
    }

    pub fn setting(setting: Setting, name: &str, value: &str) -> Self {
        Self {
            target: Target::Setting(setting, name.to_owned()),
            how: How::Whole,
            held: Held::Value(value.to_owned()),
            named: Named::default(),
        }
    }

    pub fn as_path(&self) -> Option<&Path> {
        if let Target::Path(path) = &self.target { Some(path) } else { None }
    }
}

impl Part {
    pub fn of(writes: Vec<Write>) -> Self {
        let named = writes.last().map(|write| write.named).unwrap_or_default();
        Self { writes, named, ..Self::default() }
    }
}

impl Effects {
    /// Those of a step that has one part.
    pub fn of(reach: Reach, writes: Vec<Write>) -> Self {
        Self { reach, parts: vec![Part::of(writes)], ..Self::default() }
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.parts.iter().flat_map(|part| &part.writes)
    }

    pub fn written_paths(&self) -> impl Iterator<Item = &Path> {
        self.writes().filter_map(Write::as_path)
    }

    /// A copy of what [`Self::names`] goes by, and of what links a task with its handlers.
    pub fn uses(&self) -> Self {
        let owes = self.parts.iter().map(|part| part.owes.clone());
        Self {
            reach: self.reach,
            reads: self.reads.clone(),
            words: self.words.clone(),
            starts_in: self.starts_in.clone(),
            awaits: self.awaits.clone(),
            parts: Vec::from_iter(owes.map(|owes| Part { owes, ..Part::default() })),
            ..Self::default()
        }
    }

    /// Whether it writes a script to a path on the machine, and runs that.
    pub fn has_own_file(&self) -> bool {
        self.reach == Reach::Code && self.written_paths().next().is_some()
    }

    /// Whether an update runs it again after a change to a path that it names.
    pub fn follows_changes(&self) -> bool {
        self.reach != Reach::Paths && self.awaits.is_none()
    }
}
