//! What each kind of step does to a machine.
//!
//! The engine reads a step's [`kinds::effects`], and calls [`kinds::look`] or [`kinds::apply`] with a
//! [`StepContext`]. [`undo`] takes back the [`claims`] that a bundle no longer makes.

pub mod claims;
pub mod codes;
pub mod disk;
pub mod effects;
pub mod kinds;
mod machine;
pub mod owed;
pub mod process;
mod run_name;
mod step;
pub mod system;
mod tasks;
#[cfg(test)]
mod testing;
pub mod trees;
pub mod undo;

pub use disk::change::Change;
pub use machine::Machine;
pub use process::process_id::ProcessId;
pub use process::program::{Finished, Output, PROGRAM_FOLDERS, Program};
pub use process::supervisor::{Supervisor, Unsupervised};
pub use run_name::RunName;
pub use step::context::{Downloads, StepContext, TakeBlob};
pub use step::pass::{Applied, Check, Look, Pass};
pub use step::workspace::Workspace;
