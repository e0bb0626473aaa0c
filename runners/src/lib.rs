//! What each kind of step does to a machine.
//!
//! The engine calls [`before_steps`] once and [`apply`] for each step, lending them a [`Host`].

pub mod disk;
mod dispatch;
mod file;
mod host;
pub mod local_ssd;
mod machine;
mod process_id;
mod program;
mod script;
mod system;
mod tree;

pub use dispatch::{apply, before_steps};
pub use file::write_file;
pub use host::{Change, Host, Supervisor, Unsupervised};
pub use machine::Machine;
pub use process_id::ProcessId;
pub use program::{Finished, Output, Program};
pub use script::write_only;
