//! The step that merges a large tree or an archive into its destination. It is a tree in all but
//! where its bytes come from.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Destination, PackedTree, Tree, TreeIndex};

use super::{Applied, Check, StepKind, Undone, file, tree};
use crate::StepContext;
use crate::codes::FILE_NOT_WRITTEN;
use crate::packs::{self, FromPacks, MergeIndex};

impl StepKind for PackedTree {
    type UndoRecord = Destination;

    fn check(&self, step: &StepContext) -> Result<Check> {
        let top = &self.destination;
        if top.is_temporary() {
            Ok(Check::CannotTell("each run writes its temporary files again"))
        } else if !std::path::Path::new(top.as_str()).exists() {
            Ok(Check::Differs(format!("{top} is missing")))
        } else {
            tree::check(&packs::read_index(self, step)?.tree, self.top_mode, step)
        }
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        self.merge(&packs::read_index(self, step)?, step)
    }

    fn undo_records(&self) -> Vec<Destination> {
        file::lasting(&self.destination)
    }

    fn undo(destination: &Destination, step: &StepContext) -> Result<Undone> {
        Tree::undo(destination, step)
    }
}

impl MergeIndex for PackedTree {
    fn merge(&self, index: &TreeIndex, step: &StepContext) -> Result<Applied> {
        let from_packs = FromPacks::new(self, index, step.downloads);
        let with_packs = StepContext { downloads: &from_packs, ..*step };
        let mut placed = Vec::new();
        let applied = tree::merge(&index.tree, self.top_mode, &with_packs, |top, metadata| {
            placed = packs::place_new_entries(self, index, top, metadata, step)?;
            Ok(placed.clone())
        })?;
        match packs::set_times(index, &tree::top_folder(&index.tree, step)?, &placed) {
            // A tree that is in place may be on a filesystem that this machine can only read.
            Err(error) if applied == Applied::Unchanged => {
                step.supervisor.log(&format!("{error:#}"));
            }
            result => result.with_code(FILE_NOT_WRITTEN, || {
                format!("cannot finish {}", self.destination)
            })?,
        }
        Ok(applied)
    }
}

#[cfg(test)]
mod tests;
