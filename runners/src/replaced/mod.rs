//! The list of the paths that a bundle's runners have changed, with what each held before.
//!
//! [`crate::originals`] fills it and acts on it. Like the ledger, it is about the disk and not the
//! instance, so it stays true in an image.

mod entry;
mod list;

pub use entry::{Edit, Entry, Verdict};
pub use list::Originals;
