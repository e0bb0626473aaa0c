//! One layer for each part of the system, which options and tasks share.

pub mod local_ssd;
pub(crate) mod packages;
pub(crate) mod probe;
pub(crate) mod run_as;
pub mod systemd;

pub use packages::sources::repair as repair_package_sources;
pub use packages::{apt, recorded};

use crate::StepContext;

/// Keeps what the steps of this run found out, so that the next boot need not ask again.
pub fn keep_notes(step: &StepContext) {
    if let Err(error) = packages::rpm::keep_list(step) {
        step.supervisor.warn(&format!("cannot note which packages are installed: {error:#}"));
    }
}
