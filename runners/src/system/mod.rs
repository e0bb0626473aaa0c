//! The steps that built-in options are made of.

mod block;
mod config;
mod ledger;
mod owed;
mod packages;
mod probe;
mod units;

use anyhow::{Result, ensure};
use bootpack_bundle::{Action, Ensure, Manifest};

pub use config::apply_config;
pub use packages::install_packages;
pub use units::apply_units;

use crate::file::path_of;
use crate::{Change, Host, script, tree};

/// Undoes what earlier bundles of the same key did and this one no longer asks for.
pub fn undo_dropped(host: &dyn Host, manifest: &Manifest) -> Result<()> {
    let machine = host.machine();
    let (mut configs, mut unit_names) = (Vec::new(), Vec::new());
    for step in &manifest.steps {
        match &step.action {
            _ if !step.when.holds(machine.os_family(), machine.arch) => {}
            Action::Config(config) => configs.push(config),
            Action::Units(units) => unit_names.extend(units.names.iter().map(String::as_str)),
            _ => {}
        }
    }
    // A unit is disabled while its file is still there to say how.
    units::disable_dropped(host, &unit_names)?;
    config::undo_dropped(host, &configs)?;
    units::settle_dropped(host, &unit_names)
}

pub fn ensure_goal(host: &dyn Host, action: &Ensure) -> Result<Change> {
    if probe::holds(host, &action.goal)? {
        return Ok(Change::Unchanged);
    }
    let mut script = action.script.clone();
    if let Some(inputs) = &action.inputs {
        tree::write_tree(host, inputs)?;
        let folder = path_of(host, &inputs.destination, false)?;
        script.args.push(bootpack_bundle::Arg::Literal(folder.to_string_lossy().into_owned()));
    }
    script::run_script(host, &script)?;
    ensure!(
        probe::holds(host, &action.goal)?,
        "the script succeeded, but this still does not hold: {}",
        action.goal
    );
    Ok(Change::Changed)
}
