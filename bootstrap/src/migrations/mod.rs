//! Takes over what earlier releases have stored on a node. Their own files are only read.
//!
//! It is done once, and again if a stub of such a release has run since.

mod claims;
mod debts;
mod journal;
mod run;

pub use journal::{former_id, recover};
pub use run::Migration;
