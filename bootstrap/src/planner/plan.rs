//! What the planner is asked, and what it answers.

use std::collections::BTreeSet;
use std::fmt;

use bootpack_bundle::{Arch, BundleStage, Digest, OsFamily, Step};
use bootpack_runners::kinds::UndoRecord;

use crate::identity::BootId;
use crate::purpose::Purpose;

/// How often in a row one step may take the machine down.
pub const MOST_REBOOTS: u32 = 3;

/// What the run is for.
pub struct Intent {
    pub stage: BundleStage,
    pub purpose: Purpose,
    pub selection: Selection,
    /// Whether the runners that are gone are undone.
    pub prunes: bool,
}

/// A step that is named here runs even if it is finished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    All,
    Only(String),
    From(String),
    /// For a repair: the steps that were found to differ from the machine.
    Drifted(BTreeSet<String>),
}

pub struct MachineFacts {
    pub os_family: Option<OsFamily>,
    pub arch: Arch,
    pub boot: BootId,
}

/// The undoing comes before the first step.
pub struct Plan<'a> {
    pub undo: Vec<Undo>,
    /// The steps that are gone, and whose files are put back.
    pub pruned: BTreeSet<String>,
    /// The applied steps whose work the undoing takes back, in whole or in part.
    pub taken_back: BTreeSet<String>,
    pub steps: Vec<PlannedStep<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Undo {
    /// No option of the bundle sets this file or unit any more.
    Unset(UndoRecord),
    /// The bundle no longer has this step. If it comes back, it runs again.
    Removed { id: String, records: Vec<UndoRecord> },
}

pub struct PlannedStep<'a> {
    pub step: &'a Step,
    pub fingerprint: Digest,
    pub decision: Decision,
    /// Some version of the step counts as finished, and must stop counting before this one starts.
    pub replaces_finished: bool,
    /// The positions of the finished steps that run again if this one finds that the machine differs.
    pub watchers: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Run(RunReason),
    Skip(SkipReason),
    /// It seems to reboot the machine itself, at every boot, so it fails without running.
    RebootLoop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunReason {
    /// No version of it has been applied here, or the last attempt did not finish.
    New,
    /// Another version of it was applied last.
    Changed,
    /// This version was applied last, but not as a `once` step.
    Repeats,
    Named,
    /// The machine differs from it.
    Drifted,
    /// It did not finish, or the last boot did not reach it.
    Unfinished,
    /// A step that it watches has changed, or one that writes the same file or its configuration.
    Affected,
    /// A handler, which itself knows whether a task has notified it.
    Handler,
}

impl Decision {
    /// Whether the step is skipped because its work is there already.
    pub fn is_finished(self) -> bool {
        use SkipReason::{Baked, Done, Unchanged};
        matches!(self, Self::Skip(Done { .. } | Baked { .. } | Unchanged))
    }

    /// Whether the step is known to have something to do.
    pub fn has_work(self) -> bool {
        !matches!(self, Self::Skip(_) | Self::Run(RunReason::Handler))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SkipReason {
    Done {
        rebooted: bool,
    },
    Baked {
        rebooted: bool,
    },
    /// A boot would run it again, but it has succeeded and is the same as then.
    Unchanged,
    OtherSystem,
    NotInImages,
    SecretInImage,
    NotSelected,
    /// The engine finds this while it runs, for a playbook with `on_failure: continue`.
    TaskFailed,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done { .. } => "done before",
            Self::Baked { .. } => "baked into the image",
            Self::Unchanged => "unchanged since it last ran",
            Self::OtherSystem => "not for this operating system or architecture",
            Self::NotInImages => "not part of an image",
            Self::SecretInImage => "a secret is not written into an image",
            Self::NotSelected => "not asked for",
            Self::TaskFailed => "an earlier task of the playbook failed",
        })
    }
}
