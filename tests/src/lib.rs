mod author;
pub mod cloud;
mod finished;
mod machine;
pub mod rig;
pub mod tools;

pub use author::Author;
pub use finished::Finished;
pub use machine::Machine;
