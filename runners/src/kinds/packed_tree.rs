//! The step that merges a large tree or an archive into its destination. It is a tree in all but
//! where its bytes come from.

use anyhow::Result;
use bootpack_bundle::PackedTree;

use super::{StepKind, file, tree};
use crate::effects::Effects;
use crate::{Machine, Pass, trees};

impl StepKind for PackedTree {
    fn effects(&self, _: &Machine) -> Effects {
        let mut effects = tree::effects(&self.destination, &self.attributes, &[]);
        effects.parts[0].packed = (!self.destination.is_temporary()).then(|| self.clone());
        effects
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        if self.destination.is_temporary() {
            pass.always_needs(file::TEMPORARY)?;
        }
        let untouched = trees::merge_packed(self, &trees::read_index(self, pass.step)?, pass)?;
        pass.confirm_claims_of_tree(untouched)
    }
}

#[cfg(test)]
mod tests;
