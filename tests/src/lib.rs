pub mod ansible;
mod author;
pub mod cloud;
pub mod deployed;
mod finished;
mod machine;
mod mirror;
pub mod rig;
pub mod runner;
mod servers;
pub mod tools;
mod upstream;

pub use author::Author;
pub use finished::Finished;
pub use machine::Machine;
pub use mirror::Mirror;
pub use servers::Servers;
pub use upstream::Upstream;
