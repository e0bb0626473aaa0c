//! What the machine is: a Compute Engine VM, or anything else. That is independent of where its
//! bundle comes from.

mod cloud_logging;
mod compute_engine;
mod detect;
mod google_error;
mod guest_attributes;
mod interface;
mod reporter;
mod secrets;
mod snapshot;
mod standalone;
mod upload;

pub use cloud_logging::RunOrigin;
pub use detect::detect;
pub use google_error::Cures;
pub use interface::{Call, Platform};
pub use reporter::Reporter;
pub use secrets::{Accessed, access_secret};
pub use upload::upload;
