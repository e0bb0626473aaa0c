//! Starting a step's programs, following their output and ending them.

pub mod drain;
mod environment;
mod family;
mod helper;
mod log;
mod spawn;
mod supervise;

pub use environment::{DOWNLOADS_VARIABLE, Environment, STEP_VARIABLE};
pub use family::{adopt_orphans, end_leftovers, has_lost_a_caller, is_ancestor, variables};
pub use helper::{handed_over, start_helper};
pub use log::{OUTSIDE_STEPS, StepOutput, log_path, older_log_path, trim_logs};
pub use supervise::supervise;
