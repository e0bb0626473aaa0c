//! dpkg's selections, and getting past the holds that the bundle itself has set.

use std::path::Path;

use anyhow::Result;

use super::attempts::retry;
use super::dpkg::Status;
use super::{apt, locks};
use crate::effects::Setting;
use crate::{Machine, StepContext};

const HOLD: &str = "hold";

/// `None` if dpkg does not know the package.
pub fn selection(machine: &Machine, name: &str) -> Result<Option<String>> {
    let status = Status::read(machine)?;
    let package = status.native().find(|package| package.name == name);
    Ok(package.map(|package| package.selection.clone()))
}

pub fn select(step: &StepContext, name: &str, selection: &str) -> Result<()> {
    select_all(step, &[name], selection)
}

/// Does `work` while the bundle's own holds are lifted. Anyone else's still stop apt.
pub fn without_own<T>(step: &StepContext, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let status = Status::read(step.machine)?;
    let held = status.all_present().filter(|package| package.selection == HOLD);
    let mut own =
        Vec::from_iter(held.map(|package| package.name.as_str()).filter(|name| is_own(name, step)));
    select_all(step, &own, "install")?;
    let result = work();
    // A hold on a package that is gone would keep it from being installed again.
    let restored = Status::read(step.machine).and_then(|status| {
        own.retain(|name| status.present(name).is_some());
        select_all(step, &own, HOLD)
    });
    result.and_then(|value| restored.map(|()| value))
}

fn is_own(name: &str, step: &StepContext) -> bool {
    let claims = step.claims.borrow();
    let mut code = claims.roster.members.iter().map(|member| &member.effects);
    claims.sets(Setting::PackageSelection, name, HOLD)
        || code.any(|effects| {
            effects.words.contains("apt-mark hold") && effects.names(Path::new(name))
        })
}

fn select_all(step: &StepContext, names: &[&str], selection: &str) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let script = r#"printf '%s %s\n' "$@" | dpkg --set-selections"#;
    let pairs = names.iter().flat_map(|name| [name, selection]);
    let set = apt::unattended("/bin/sh").args(["-c", script, "sh"]).args(pairs);
    retry(step, |_| {
        locks::wait_for(step, &locks::APT)?;
        Ok(apt::failure(&step.supervisor.run(&set)?, None))
    })
}
