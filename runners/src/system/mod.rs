//! One layer for each part of the system, which options and tasks share.

pub mod local_ssd;
pub(crate) mod packages;
pub(crate) mod probe;
pub(crate) mod run_as;
pub mod systemd;
