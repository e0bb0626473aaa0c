//! Updates the nodes of a Slurm cluster between jobs, through Slurm itself.
//!
//! A node is held by a maintenance reservation, and updated through `srun --no-allocate` once its
//! jobs have ended. The usual alternatives would each break a promise:
//!
//! - A job that waits for the node can preempt other jobs, shares an oversubscribed node with them,
//!   and wakes the node if that is powered down in the meantime.
//! - A drain has no end, so it outlasts a rollout that is killed. A node also has only one drain,
//!   which an administrator or a health check may need at the same time.

mod cluster;
mod driver;
mod holds;
mod node;
mod resume;
mod schedule;
mod settings;
pub mod slurm;
mod stubs;
mod summary;
mod table;
mod update;
mod visit;
mod wave;
mod worker;

pub use driver::roll_out;
pub use settings::Settings;
pub use worker::{Side, split_off_worker};
