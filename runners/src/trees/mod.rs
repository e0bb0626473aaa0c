//! Merging a tree into a folder, from the manifest or from its index and packs.

mod descent;
mod from_packs;
mod merge;
mod new_entries;
mod packed;
mod reader;
mod times;

pub use from_packs::FromPacks;
pub(crate) use merge::Merge;
pub(crate) use packed::merge_packed;
pub use packed::read_index;
