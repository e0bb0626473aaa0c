//! A tree whose entries are in an index, and whose small files are in packs.

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, PackedTree, TreeIndex};

use super::from_packs::FromPacks;
use super::merge::Merge;
use super::new_entries::place_new_entries;
use super::times::set_times;
use crate::claims::Untouched;
use crate::codes::{FILE_NOT_WRITTEN, NOT_SIGNED_BYTES};
use crate::{Pass, StepContext};

pub fn read_index(packed: &PackedTree, step: &StepContext) -> Result<TreeIndex> {
    let compressed = step.downloads.small_blob(&packed.index)?;
    let index = packed.read_index(&compressed[..]);
    index.with_code(NOT_SIGNED_BYTES, || format!("cannot list the files of {}", packed.destination))
}

/// The caller has read the index, and may have given its entries other modes.
pub fn merge_packed(packed: &PackedTree, index: &TreeIndex, pass: &Pass) -> Result<Untouched> {
    let step = pass.step;
    let merge = Merge::new(&index.tree, packed.top_mode, pass)?;
    let mut differing = merge.compare()?;
    pass.list(|found| found.blobs.extend(blobs_for(packed, index, &differing.entries)));
    merge.announce(&differing)?;
    if !differing.is_any() {
        return Ok(differing.untouched);
    }
    let placed = place_new_entries(
        packed,
        index,
        &differing.entries,
        &merge.top,
        &merge.top_metadata(),
        step,
    )?;
    let mut is_finished = differing.is_covered.clone();
    for at in (0..placed.len()).filter(|&at| placed[at]) {
        differing.entries[at] = false;
        is_finished[at] = true;
    }
    let from_packs = FromPacks::new(packed, index, step.downloads);
    merge.write(&differing, &StepContext { downloads: &from_packs, ..*step })?;
    set_times(index, &merge.top, &is_finished)
        .with_code(FILE_NOT_WRITTEN, || format!("cannot finish {}", packed.destination))?;
    Ok(differing.untouched)
}

/// The blobs that hold the entries which differ.
fn blobs_for(packed: &PackedTree, index: &TreeIndex, differs: &[bool]) -> Vec<Blob> {
    let packs = packed.packs.iter().zip(&index.packs);
    let packs =
        packs.filter(|(_, files)| files.iter().any(|&at| differs[at])).map(|(pack, _)| pack);
    let entries = index.tree.entries.iter().zip(differs).filter(|(_, differs)| **differs);
    let wanted: HashSet<_> = entries.filter_map(|(entry, _)| Some(entry.blob()?.sha256)).collect();
    let compressed = packed.compressed_files.iter();
    let compressed = compressed.filter(|stored| wanted.contains(&stored.file.sha256));
    let large = packed.large_files.iter().filter(|file| wanted.contains(&file.sha256));
    packs.chain(compressed.flat_map(|stored| &stored.parts)).chain(large).cloned().collect()
}
