//! What the runners' files replaced, so that `prune_removed` can put it back.
//!
//! A step calls [`keep`] before it changes a path. Once the bundle no longer has that step, the
//! engine calls [`put_back`]. Without `prune_removed`, nothing is kept.

mod keep;
mod put_back;

pub use keep::{keep, keep_tree};
pub use put_back::{Pass, preview, put_back};

pub use crate::disk::Held;
pub use crate::replaced::{Edit, Originals};

#[cfg(test)]
mod tests;
