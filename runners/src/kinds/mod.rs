//! The kinds of step. Each is one file here, which implements [`StepKind`] for the manifest's type
//! of the same name.

mod absent;
mod config;
mod ensure;
mod file;
mod kind;
mod local_ssd;
mod packages;
mod packed_tree;
mod recorded_packages;
mod script;
mod task;
mod tree;
mod units;

use anyhow::Result;
use bootpack_bundle::{Action, Step};
pub use kind::StepKind;

use crate::effects::{Effects, Reach};
use crate::step::pass::BeforeChange;
use crate::{Applied, Look, Machine, Pass, StepContext};

fn kind(action: &Action) -> &dyn StepKind {
    match action {
        Action::File(kind) => kind,
        Action::Tree(kind) => kind,
        Action::PackedTree(kind) => kind,
        Action::Absent(kind) => kind,
        Action::Script(kind) => kind,
        Action::Task(kind) => kind,
        Action::Packages(kind) => kind,
        Action::Config(kind) => kind,
        Action::Units(kind) => kind,
        Action::Ensure(kind) => kind,
        Action::LocalSsd(kind) => kind,
        Action::RecordedPackages(kind) => kind,
    }
}

pub fn effects(step: &Step, machine: &Machine) -> Effects {
    let effects = kind(&step.action).effects(machine);
    // Of a compiled playbook, only the file is written.
    if step.is_compiled {
        Effects {
            reach: Reach::Paths,
            parts: effects.parts,
            words: effects.words,
            ..Effects::default()
        }
    } else if step.is_check() {
        Effects { stays: Vec::new(), ..effects }
    } else {
        effects
    }
}

/// Compares the machine with the step, and changes nothing.
pub fn look(step: &Step, context: &StepContext) -> Result<Look> {
    Pass::look(context, |pass| converge(step, pass))
}

/// Makes the machine as the step wants it.
pub fn apply(step: &Step, context: &StepContext, before_change: BeforeChange) -> Result<Applied> {
    Pass::act(context, before_change, |pass| converge(step, pass))
}

/// Puts a runner's file or folder in place, and runs nothing.
pub fn write_only(step: &Step, context: &StepContext) -> Result<()> {
    Pass::act(context, &|_| Ok(()), |pass| kind(&step.action).write_only(pass)).map(drop)
}

fn converge(step: &Step, pass: &Pass) -> Result<()> {
    if step.is_compiled { Ok(()) } else { kind(&step.action).converge(pass) }
}
