//! What the planner is asked, and what it answers.

use std::fmt;

use bootpack_bundle::{Arch, BundleStage, Digest, OsFamily, Step};

use crate::identity::BootId;

/// How often in a row one step may take the machine down.
pub const MOST_REBOOTS: u32 = 3;

/// What the run is for.
pub struct Intent {
    pub stage: BundleStage,
    pub selection: Selection,
    /// Whether the checks come after all other steps, and not each in its place.
    pub ends_with_checks: bool,
}

/// A step that is named here runs even if it is finished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    All,
    Only(String),
    From(String),
}

pub struct MachineFacts {
    pub os_family: Option<OsFamily>,
    pub arch: Arch,
    pub boot: BootId,
}

pub struct PlannedStep<'a> {
    pub step: &'a Step,
    pub fingerprint: Digest,
    pub decision: Decision,
    /// Some version of the step counts as finished, and must stop counting before this one starts.
    pub replaces_finished: bool,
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
    /// It is a check at the end of an update or a rollback, or the stub of a bundle with only that to do.
    Check,
    /// The machine differs from it. This and the next reasons show only at the step's turn.
    Differs,
    /// Every boot runs it, and it has not succeeded in this one.
    Unfinished,
    /// It is owed, because of a change by another step or of a secret.
    Affected,
    /// A task has notified it.
    Handler,
    /// Nothing calls for the script, but its own file differs. Only that is written.
    OwnFile,
}

impl Decision {
    /// Whether the step is skipped because it runs once, and has.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Skip(SkipReason::Done { .. } | SkipReason::Baked { .. }))
    }

    pub fn has_work(self) -> bool {
        !matches!(self, Self::Skip(_))
    }

    pub fn is_check(self) -> bool {
        self == Self::Run(RunReason::Check)
    }

    pub fn only_writes_file(self) -> bool {
        self == Self::Run(RunReason::OwnFile)
    }

    /// Whether the bundle has the step in a version that has not succeeded here.
    pub fn is_news(self) -> bool {
        matches!(self, Self::Run(RunReason::New | RunReason::Changed))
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
    /// The machine is as it wants it, or it is a script that nothing calls for.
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
