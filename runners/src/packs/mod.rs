//! Reading the index and the packs of a packed tree.

mod from_packs;
mod new_entries;
mod reader;
mod times;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{PackedTree, TreeIndex};
use flate2::bufread::GzDecoder;
pub use from_packs::FromPacks;
pub(crate) use new_entries::place_new_entries;
pub(crate) use times::set_times;

use crate::StepContext;
use crate::codes::NOT_SIGNED_BYTES;
use crate::step::step_kind::Applied;

/// Applies a packed tree whose index the caller has read, and may have given other modes.
pub(crate) trait MergeIndex {
    fn merge(&self, index: &TreeIndex, step: &StepContext) -> Result<Applied>;
}

pub fn read_index(packed: &PackedTree, step: &StepContext) -> Result<TreeIndex> {
    let compressed = step.downloads.small_blob(&packed.index)?;
    let index = packed.read_index(GzDecoder::new(&compressed[..]));
    index.with_code(NOT_SIGNED_BYTES, || format!("cannot list the files of {}", packed.destination))
}
