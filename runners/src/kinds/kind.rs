//! What each kind of step has to provide.

use anyhow::Result;

use crate::effects::Effects;
use crate::{Machine, Pass};

pub trait StepKind {
    fn effects(&self, machine: &Machine) -> Effects;

    /// Makes the machine as the step wants it, and tells the pass before each change.
    fn converge(&self, pass: &Pass) -> Result<()>;

    /// Writes the step's own file, and runs nothing.
    fn write_only(&self, pass: &Pass) -> Result<()> {
        self.converge(pass)
    }
}
