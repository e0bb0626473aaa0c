//! What the record holds. A node stores these types, so their names and forms must stay.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Not;
use std::path::Path;
use std::sync::LazyLock;

use bootpack_bundle::{Digest, Step};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::RunName;
use crate::disk::{Found, Held, Rights};
use crate::effects::{How, Named, Setting};
use crate::owed::Debt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Setting(Setting, String),
    /// A path with no link among its folders, and the mount point of its filesystem.
    Path(String, String),
}

/// One part of one step, as it was when it wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    pub run: RunName,
    /// For a nested bundle, the run and the step that started it.
    pub inside: Option<(RunName, String)>,
    pub step: String,
    /// The id of the playbook's step for a task, and the step's own id otherwise.
    pub owner: String,
    /// A bundle that has a part with this identity still makes the writer's claims.
    pub identity: Digest,
    /// Whether the step runs the author's code.
    pub runs_code: bool,
    /// Whether it writes its files only once, so that they are their users' afterwards.
    pub runs_once: bool,
    /// Whether it does nothing once some path exists, so that even a rollback may not make it write.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_guarded: bool,
    pub owes: Vec<Debt>,
}

/// Stands for a [`Writer`], which thousands of layers can share.
pub type WriterId = u64;

/// The position of a step in the bundle, and the number of one of its parts.
pub type Turn = (usize, usize);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub(super) writer: WriterId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub how: How,
    pub named: Named,
    /// `None` if nothing was there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<Box<Original>>,
    pub after: Found,
    /// Whether `before` is just what the layer below had left.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub follows: bool,
    /// Whether the writer first found the subject just as it wanted it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub was_in_place: bool,
    /// The subject changed while the writer was at work, but the writer does not name it. The change
    /// may be another program's, or a person's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_side_effect: bool,
    /// The bundle dropped the step without `prune_removed`, so this is now part of the machine.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_left: bool,
    /// The version of the bundle that left it. A rollback from that version takes it back after all,
    /// and one to that version leaves it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_by: Option<Box<Digest>>,
    /// The version that left it was an earlier one, as when a reboot runs the old stub. So it is
    /// the writer's own again as soon as that returns.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub awaits_writer: bool,
    /// For a path that the writer's effects do not name: the version that did not come to it. A
    /// rollback to that version takes the layer back, even if it has the same writer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub added_since: Option<Box<Digest>>,
    /// What the writer had left before, which is still there if its last write was cut off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier: Option<Box<Held>>,
    /// The settings that a block has held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: BTreeSet<Digest>,
    /// The attributes that an earlier version of the writer set, and that have yet to be put back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unnamed: Named,
    /// The attributes that the path has only because a later step gave them in an earlier run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) borrowed: Named,
    /// The part of the present bundle that takes the layer over.
    #[serde(skip)]
    pub(super) heir: Option<Turn>,
    /// Whether the rights of `after` are only a guess, made before the write.
    #[serde(skip)]
    pub(super) is_guessed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub found: Found,
    /// The name of its copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: Option<String>,
    /// Set if the copy serves only a rollback from this version of the bundle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_for: Option<Digest>,
}

/// A path and its layers as they were before a write or an undo that no step could reverse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub run: RunName,
    /// It is kept while a rollback would go to this version.
    pub returns_to: Option<Digest>,
    /// Whether no rollback restores it, as for someone's change to a file that is the bundle's.
    pub is_drift: bool,
    pub original: Original,
    pub layers: Vec<Layer>,
}

impl Snapshot {
    /// Whether the path had held this by the time of the snapshot, or it is nothing.
    pub(super) fn has_seen(&self, held: &Held) -> bool {
        [&Held::Absent, &self.original.found.held].contains(&held)
            || self.layers.iter().any(|layer| layer.held_before() == held)
    }

    /// Whether it may have data that no step has written.
    pub(super) fn holds_someones_work(&self) -> bool {
        let held = &self.original.found.held;
        *held == Held::Folder || self.layers.last().is_some_and(|top| !top.has_left(held))
    }
}

impl Subject {
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path, _) = self { Some(Path::new(path)) } else { None }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Setting(_, name) | Self::Path(name, _)) = self;
        f.write_str(name)
    }
}

impl Writer {
    pub fn is_option(&self) -> bool {
        !self.step.starts_with(Step::RUNNER_PREFIX)
    }
}

impl Original {
    pub(super) fn without_copy(found: Found) -> Option<Box<Self>> {
        (found.held != Held::Absent).then(|| Box::new(Self { found, copy: None, kept_for: None }))
    }
}

impl Layer {
    pub(super) fn new(writer: WriterId, how: How, named: Named, after: Found) -> Self {
        Self {
            writer,
            how,
            named,
            before: None,
            after,
            follows: false,
            was_in_place: false,
            is_side_effect: false,
            is_left: false,
            earlier: None,
            left_by: None,
            awaits_writer: false,
            added_since: None,
            settings: BTreeSet::new(),
            heir: None,
            unnamed: Named::default(),
            borrowed: Named::default(),
            is_guessed: false,
        }
    }

    /// Notes what the writer finds, on top of the other layers.
    pub(super) fn begin_on(&mut self, top: Option<&Layer>, mut now: Found) {
        let top = top.filter(|top| [&now.held, &Held::Pending].contains(&&top.after.held));
        self.follows = top.is_some();
        if let Some(top) = top {
            now.rights = now.rights.map(|rights| top.reset(top.borrowed, rights));
            self.borrowed = top.borrowed.without(self.named);
        }
        self.before = Original::without_copy(now);
    }

    pub(super) fn rights_before_mut(&mut self) -> Option<&mut Rights> {
        self.before.as_mut()?.found.rights.as_mut()
    }

    pub fn held_before(&self) -> &Held {
        self.before.as_ref().map_or(&Held::Absent, |original| &original.found.held)
    }

    /// Whether the subject holds what the writer left, in its last write or the one before.
    pub fn has_left(&self, held: &Held) -> bool {
        [held, &Held::Pending].contains(&&self.after.held) || self.earlier.as_deref() == Some(held)
    }

    /// Makes sure that no undo stops at what the writer found. Its rights stay known.
    pub(super) fn forget_original(&mut self) {
        if let Some(original) = &mut self.before {
            original.copy = None;
            self.earlier = Some(std::mem::replace(&mut original.found.held, Held::Unknown).into());
        }
    }

    /// `None` unless the writer has replaced a file that was someone else's.
    pub fn mode_of_replaced_file(&self) -> Option<u32> {
        let before =
            self.before.as_ref().filter(|before| matches!(before.found.held, Held::File(_)));
        before.filter(|_| !self.follows && !self.was_in_place)?.found.rights.map(|rights| rights.0)
    }

    /// The attributes that the layer has settled. The path keeps the others from the layers below.
    pub fn decides(&self) -> Named {
        let before = self.before.as_ref().and_then(|original| original.found.rights);
        match (&self.after.held, before.zip(self.after.rights)) {
            (Held::Absent | Held::Link(_), _) => Named::ALL,
            (_, Some((before, after))) if self.how == How::Unclaimed => {
                Named::between(before, after)
            }
            _ => self.named,
        }
    }

    /// `rights`, with the `chosen` attributes as they would be without this layer.
    pub fn reset(&self, chosen: Named, rights: Rights) -> Rights {
        let is_folder = self.after.held == Held::Folder;
        let before = self.before.as_ref().map(|original| &original.found);
        let before = before.filter(|found| !matches!(found.held, Held::Link(_)));
        let base = before.and_then(|found| found.rights).unwrap_or(default_rights(is_folder));
        let pick = |is_chosen, base, present| if is_chosen { base } else { present };
        Rights(
            pick(chosen.mode, base.0, rights.0),
            pick(chosen.owner, base.1, rights.1),
            pick(chosen.group, base.2, rights.2),
        )
    }
}

/// Takes a layer out of its stack. One that was written on top of it inherits its original.
pub fn remove_layer(layers: &mut Vec<Layer>, at: usize) -> Layer {
    let mut removed = layers.remove(at);
    if let Some(above) = layers.get_mut(at).filter(|above| above.follows) {
        // What the layer above has found is still right for the attributes that only it sets.
        let own = above.named.without(removed.decides());
        if removed.follows
            && let Some(rights) = removed.rights_before_mut()
        {
            *rights = above.reset(own, *rights);
        }
        // The original is now needed for as long as the layer above can be taken back.
        if let Some((inherited, own)) = removed.before.as_mut().zip(above.before.as_ref())
            && inherited.kept_for.is_some()
            && own.copy.is_some()
        {
            inherited.kept_for = own.kept_for;
        }
        std::mem::swap(&mut above.before, &mut removed.before);
        above.follows = removed.follows;
    }
    removed
}

/// Whether the top layer only repeats an edit that lies below a later step's write of the whole file.
pub fn repeats_an_edit(layers: &[Layer]) -> bool {
    let Some((top, below)) = layers.split_last() else { return false };
    let is_same_edit = |old: &Layer| old.how == How::Edit && old.writer == top.writer;
    top.how == How::Edit && top.follows && below.iter().any(is_same_edit)
}

/// Those of the attributes that a path keeps through all these layers.
pub fn inherited<'a>(attributes: Named, above: impl IntoIterator<Item = &'a Layer>) -> Named {
    above.into_iter().fold(attributes, |rest, layer| rest.without(layer.decides()))
}

/// Those of something new.
pub(super) fn default_rights(is_folder: bool) -> Rights {
    static OWN_IDS: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().into(), getegid().into()));
    let mode = if is_folder { 0o755 } else { 0o644 };
    Rights(mode, OWN_IDS.0, OWN_IDS.1)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
