//! The step that merges a folder's contents into its destination.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::{Attributes, Destination, Tree, TreeEntry};

use super::{StepKind, file};
use crate::disk::Held;
use crate::effects::{Effects, How, Named, Reach, Write};
use crate::trees::Merge;
use crate::{Machine, Pass};

impl StepKind for Tree {
    fn effects(&self, _: &Machine) -> Effects {
        effects(&self.destination, &self.attributes, &self.entries)
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        if self.destination.is_temporary() {
            pass.always_needs(file::TEMPORARY)?;
        }
        let merge = Merge::new(self, None, pass)?;
        let differing = merge.prepare()?;
        merge.write(&differing, pass.step)?;
        pass.confirm_claims_of_tree(differing.untouched)
    }
}

pub(super) fn effects(
    destination: &Destination,
    attributes: &Attributes,
    entries: &[TreeEntry],
) -> Effects {
    let top = Path::new(destination.as_str());
    let named = Named { mode: true, ..Named::of(attributes) };
    let entries = entries.iter().map(|entry| Write::entry(top, entry, named));
    let top = Write::path(top, How::Whole, Held::Folder, Named::of(attributes));
    let writes = [top].into_iter().chain(entries).filter(|_| !destination.is_temporary());
    let mut effects = Effects::of(Reach::Paths, writes.collect());
    effects.parts[0].named = named;
    effects
}

#[cfg(test)]
mod tests;
