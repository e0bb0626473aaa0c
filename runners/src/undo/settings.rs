//! Takes back what steps did to units and packages.
//!
//! Nothing is started or stopped, and no package is removed, since jobs may depend on them.

use anyhow::Result;

use super::undoing::{Undoing, Undone};
use crate::claims::{Layer, remove_layer};
use crate::disk::Held;
use crate::effects::Setting;
use crate::system::{packages, systemd};

/// Returns the layers that remain.
pub fn undo(
    setting: (Setting, &str),
    mut layers: Vec<Layer>,
    goes: &[bool],
    undoing: &mut Undoing,
) -> Result<Vec<Layer>> {
    let staying = goes.iter().rposition(|goes| !goes).map_or(0, |at| at + 1);
    let lost = layers.split_off(staying);
    for at in (0..staying).rev().filter(|&at| goes[at]) {
        remove_layer(&mut layers, at);
    }
    if let Some(Held::Value(before)) = lost.first().map(Layer::held_before) {
        revert(setting, before, &lost, undoing)?;
    }
    Ok(layers)
}

fn revert(
    (setting, name): (Setting, &str),
    before: &str,
    lost: &[Layer],
    undoing: &mut Undoing,
) -> Result<()> {
    let step = undoing.step;
    let now = match setting {
        Setting::UnitMask | Setting::UnitStart => {
            systemd::setting(step, setting, name)?.map(str::to_owned)
        }
        Setting::PackageSelection => packages::holds::selection(step.machine, name)?,
        Setting::PackageVersion => packages::version(step, name)?,
    };
    let is_wanted = setting != Setting::PackageVersion || step.claims.borrow().rules.is_rollback;
    if now.is_none_or(|now| now == before) || !is_wanted {
        return Ok(());
    }
    if undoing.will_lose(None, lost)? {
        let reverted = match setting {
            Setting::UnitMask | Setting::UnitStart => systemd::set(step, name, before),
            Setting::PackageSelection => packages::holds::select(step, name, before),
            Setting::PackageVersion => packages::reach_version(step, name, before),
        };
        // What can never work again, such as a version that no repository has, must not stop every later run.
        if let Err(error) = reverted {
            step.supervisor.sleep(std::time::Duration::ZERO)?;
            undoing.results.push(Undone::Kept(format!("{name} stays as it is: {error:#}")));
            return Ok(());
        }
    }
    match setting {
        Setting::UnitMask | Setting::UnitStart => {
            undoing.report([systemd::verb_for(before), before], name)
        }
        Setting::PackageSelection => {
            undoing.report(["put back"; 2], format_args!("the selection {before} of {name}"))
        }
        Setting::PackageVersion => {
            undoing.report(["put back"; 2], format_args!("version {before} of {name}"))
        }
    }
    Ok(())
}
