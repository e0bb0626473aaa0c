//! From a step's action to the code that carries it out.

use anyhow::Result;
use bootpack_bundle::{Action, Manifest, Step};

use crate::{Change, Host, file, local_ssd, script, system, tree};

/// Called once per run, after the machine is found to suit the bundle and before the first step.
pub fn before_steps(host: &dyn Host, manifest: &Manifest) -> Result<()> {
    system::undo_dropped(host, manifest)
}

pub fn apply(host: &dyn Host, step: &Step) -> Result<Change> {
    match &step.action {
        Action::File(action) => file::write_file(host, action),
        Action::Tree(action) => tree::write_tree(host, action),
        Action::Packages(action) => system::install_packages(host, &step.id, action),
        Action::Config(action) => system::apply_config(host, action),
        Action::Units(action) => system::apply_units(host, action),
        Action::Ensure(action) => system::ensure_goal(host, action),
        Action::LocalSsd(action) => local_ssd::apply(host, action),
        Action::Script(action) => script::run_script(host, action),
    }
}
