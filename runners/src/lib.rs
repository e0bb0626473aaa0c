//! What each kind of step does to a machine.
//!
//! The engine calls [`kinds::check`], [`kinds::apply`] and [`kinds::undo`], and gives each call a
//! [`StepContext`]. The other modules are what several kinds share.

pub mod backoff;
mod change;
pub mod codes;
mod context;
pub mod disk;
pub mod kinds;
pub mod ledger;
pub mod local_ssd;
mod machine;
mod marked_block;
pub mod mounts;
pub mod originals;
mod packages;
pub mod packs;
mod pending;
mod probe;
mod process_id;
mod program;
mod replaced;
mod run_as;
mod run_name;
mod step_kind;
mod supervisor;
pub mod systemd;
mod tasks;
#[cfg(test)]
mod testing;
mod tree_ownership;
mod undone;
mod workspace;

pub use change::Change;
pub use context::{Downloads, StepContext};
pub use machine::Machine;
pub use packages::sources::repair as repair_package_sources;
pub use process_id::ProcessId;
pub use program::{Finished, Output, PROGRAM_FOLDERS, Program};
pub use run_name::RunName;
pub use supervisor::{Supervisor, Unsupervised};
pub use tasks::keep_notes;
pub use undone::Undone;
pub use workspace::{Workspace, destination};
