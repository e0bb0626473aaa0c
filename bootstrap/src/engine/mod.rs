//! One run of a bundle, from the stub's pins to its exit status.

mod bundle_run;
mod host;
mod install;
mod lineage;
mod lock;
mod notice;
mod plan;
mod preflight;
mod reboot;
mod receipt;
mod start;
mod steps;
mod workspace;

pub use plan::Selection;
pub use start::{Order, run};

pub use lineage::Lineage;
