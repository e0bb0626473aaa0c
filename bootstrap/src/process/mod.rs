//! Starting a step's programs, following their output and ending them.

pub mod drain;
mod environment;
mod log;
mod session;
mod spawn;
mod supervise;

pub use environment::Environment;
pub use log::{OUTSIDE_STEPS, StepLog, Tail, log_path, older_log_path, trim_logs};
pub use session::{end_leftovers, is_ancestor};
pub use supervise::supervise;
