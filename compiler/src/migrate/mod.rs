//! Moving a Cluster Toolkit deployment to bootpack: its blueprint, and the Toolkit's own modules.

mod advice;
mod blueprint;
mod callers;
mod interface;
mod module_files;
mod repository;
mod toolkit;

pub use advice::{Offer, left_to_do};
pub use blueprint::{Destination, Migration};
pub use module_files::{LOCAL_SOURCE, LocalModule};
pub use toolkit::ToolkitCopy;
