//! `--only` and `--skip`.

use anyhow::Result;
use bootpack_bundle::{Step, ensure_with};

use crate::codes;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Selection {
    /// Run only these: a step's id, a runner's destination or file name, or an option such as docker
    #[arg(long, value_name = "STEP")]
    only: Vec<String>,
    /// Leave these out; repeat either flag for several
    #[arg(long, value_name = "STEP")]
    skip: Vec<String>,
}

impl Selection {
    /// A misspelt name would otherwise run too much, or nothing.
    pub fn check(&self, steps: &[&Step]) -> Result<()> {
        for name in self.only.iter().chain(&self.skip) {
            ensure_with!(
                steps.iter().any(|step| is_named(step, name)),
                codes::WRONG_ARGUMENTS,
                "the spec has no step {}: `bootpack plan` lists them",
                printable(name)
            );
        }
        Ok(())
    }

    pub fn includes(&self, step: &Step) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| is_named(step, name));
        (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.skip)
    }
}

/// A playbook's name covers its tasks, and an option's its parts.
fn is_named(step: &Step, name: &str) -> bool {
    let ids = [Some(step.id.clone()), step.action.task().map(|task| task.playbook_step())];
    ids.into_iter().flatten().any(|id| match id.strip_prefix(Step::RUNNER_PREFIX) {
        Some(destination) => {
            id == name || destination == name || destination.ends_with(&format!("/{name}"))
        }
        None => id == name || id.starts_with(&format!("{name}.")),
    })
}
