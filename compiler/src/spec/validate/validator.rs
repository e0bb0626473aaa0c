//! The state of one validation. Each file beside this one adds the checks of some settings to it.

use std::path::Path;

use crate::spec::report::{Report, Severity};

/// What the settings are read for, which decides whether a gap in them is an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Check,
    /// Finding the URLs of every module and role.
    Pin,
    Expand,
    Build,
    /// Building a bundle that goes to no bucket.
    BuildLocally,
    /// The same, only to look at: every module of a blueprint, with placeholders for what is open.
    Show,
    /// Working out what VMs should report. With no role chosen, the spec stands for every role.
    Compare,
    /// Finding what was published: runners and options are not read.
    Locate,
}

impl Purpose {
    pub fn open_value(self) -> Severity {
        if self.covers_every_module() { Severity::Warning } else { Severity::Error }
    }

    pub fn covers_every_module(self) -> bool {
        matches!(self, Self::Check | Self::Pin | Self::Show)
    }

    /// For what is sure to fail later. A build only warns, since the runner may belong to another
    /// role's bundle.
    pub fn sure_to_fail(self) -> Severity {
        if self == Self::Check { Severity::Error } else { Severity::Warning }
    }

    pub fn is_build(self) -> bool {
        matches!(self, Self::Build | Self::BuildLocally | Self::Show)
    }

    pub fn missing_file(self) -> Severity {
        if self.is_build() || self == Self::Compare { Severity::Error } else { Severity::Warning }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Spec,
    /// The Toolkit reads the same file, and takes some scalars differently.
    Blueprint,
}

pub struct Validator<'a> {
    pub report: &'a mut Report,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub purpose: Purpose,
    pub dialect: Dialect,
}
