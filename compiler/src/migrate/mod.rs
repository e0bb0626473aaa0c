//! Moving a Cluster Toolkit deployment to bootpack: its blueprint, and the Toolkit's modules that it uses.

mod advice;
mod blueprint;
mod callers;
mod folder;
mod interface;
mod module_files;
mod offers;
mod settings;
mod toolkit;

pub use advice::left_to_do;
pub use blueprint::{Copies, Migration};
pub use offers::Offer;
pub use toolkit::Toolkit;
