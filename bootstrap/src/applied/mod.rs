//! What has been applied to this machine, which is all that the planner knows of the past.
//!
//! Each bundle has an [`AppliedState`] of its own. Below those lies the [`Receipt`] of the image
//! that the machine started from.

mod file;
mod history;
mod receipt;
mod run_state;
mod state;
mod this_boot;

pub use file::{Recovered, StateFile};
pub use history::{History, Version};
pub use receipt::{Baked, Receipt};
pub use run_state::RunState;
pub use state::{AppliedState, AppliedStep, Update};
pub use this_boot::{Note, Ran, ThisBoot};
