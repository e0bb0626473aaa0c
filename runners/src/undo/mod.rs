//! Takes back the claims that a bundle no longer makes.

mod paths;
mod run;
mod settings;
mod undoing;

pub use run::take_back;
pub use undoing::{BeforeUndo, Undone};
