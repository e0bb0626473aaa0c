//! What each kind of step does to a machine.
//!
//! The engine calls [`kinds::check`], [`kinds::apply`] and [`kinds::undo`], and gives each call a
//! [`StepContext`]. The other modules are what several kinds share.

pub mod codes;
pub mod disk;
pub mod kinds;
pub mod ledger;
mod machine;
pub mod originals;
pub mod packs;
pub mod process;
mod replaced;
mod run_name;
mod step;
pub mod system;
mod tasks;
#[cfg(test)]
mod testing;
mod tree_ownership;

pub use disk::change::Change;
pub use machine::Machine;
pub use process::process_id::ProcessId;
pub use process::program::{Finished, Output, PROGRAM_FOLDERS, Program};
pub use process::supervisor::{Supervisor, Unsupervised};
pub use run_name::RunName;
pub use step::context::{Downloads, StepContext};
pub use step::undone::Undone;
pub use step::workspace::{Workspace, destination};
pub use system::packages::sources::repair as repair_package_sources;
pub use tasks::keep_notes;
