//! Whether a unit starts at boot.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{OWN_UNIT_FOLDER, UNIT_FOLDERS, systemctl, unit_file};
use crate::effects::Setting;
use crate::{Machine, Program, StepContext, disk};

/// The values of [`Setting::UnitStart`] and [`Setting::UnitMask`].
pub const ENABLED: &str = "enabled";
pub const DISABLED: &str = "disabled";
pub const MASKED: &str = "masked";
pub const UNMASKED: &str = "unmasked";

const UNIT_TYPES: [&str; 11] = [
    "service",
    "socket",
    "target",
    "timer",
    "mount",
    "automount",
    "path",
    "swap",
    "slice",
    "scope",
    "device",
];

/// A name without a type is a service's.
pub fn full_name(name: &str) -> String {
    let has_type = name.rsplit_once('.').is_some_and(|(_, end)| UNIT_TYPES.contains(&end));
    if has_type { name.to_owned() } else { format!("{name}.service") }
}

/// The unit that `name` is another name for, or else the name itself.
pub fn without_alias(machine: &Machine, name: &str) -> String {
    let path = UNIT_FOLDERS
        .iter()
        .map(|folder| machine.path(folder).join(full_name(name)))
        .find(|path| path.exists());
    let target = path.and_then(|path| fs::read_link(path).ok());
    let real = target.as_deref().and_then(Path::file_name).and_then(|name| name.to_str());
    real.filter(|real| !real.contains('@') && unit_file(machine, real).is_some())
        .unwrap_or(name)
        .to_owned()
}

/// Whether `systemctl is-enabled` succeeds, and what it prints.
pub fn enablement(step: &StepContext, name: &str) -> Result<(bool, String)> {
    let asked =
        step.supervisor.run(&Program::new("systemctl").args(["is-enabled", name]).captured())?;
    Ok((asked.succeeded(), asked.stdout_text().trim().to_owned()))
}

/// `None` for a unit that is gone, or that cannot be enabled.
pub fn setting(step: &StepContext, setting: Setting, name: &str) -> Result<Option<&'static str>> {
    if step.machine.find_program("systemctl").is_none() {
        return Ok(None);
    }
    let (_, word) = enablement(step, name)?;
    Ok(match setting {
        Setting::UnitMask => Some(if word == MASKED { MASKED } else { UNMASKED }),
        _ => [ENABLED, DISABLED].into_iter().find(|value| *value == word),
    })
}

pub fn set(step: &StepContext, name: &str, value: &str) -> Result<()> {
    systemctl(step, &[verb_for(value)], &[name])
}

pub fn verb_for(value: &str) -> &'static str {
    match value {
        ENABLED => "enable",
        DISABLED => "disable",
        MASKED => "mask",
        _ => "unmask",
    }
}

/// Whether every link that the unit's `[Install]` section asks for is there.
pub fn is_enabled(machine: &Machine, name: &str) -> bool {
    let Some(text) = unit_file(machine, name).filter(|text| !text.is_empty()) else { return false };
    text.lines().filter_map(|line| line.split_once('=')).all(|(key, targets)| {
        let kind = match key.trim() {
            "WantedBy" => "wants",
            "RequiredBy" => "requires",
            _ => return true,
        };
        let link = |target| machine.path(OWN_UNIT_FOLDER).join(format!("{target}.{kind}/{name}"));
        targets.split_whitespace().all(|target| link(target).is_symlink())
    })
}

/// Takes away the links to a unit's file that is about to be removed. The unit is left running,
/// since stopping it could take a filesystem or a service from under a job.
/// `before_removal` gets each link.
pub fn disable_before_removal(
    step: &StepContext,
    file: &Path,
    mut before_removal: impl FnMut(&Path) -> Result<()>,
) -> Result<()> {
    let own_folder = step.machine.path(OWN_UNIT_FOLDER);
    let Some(name) = file.file_name().and_then(|name| name.to_str()) else { return Ok(()) };
    // The links then belong to the unit that the file only overrides.
    let mut others = UNIT_FOLDERS.iter().filter(|folder| **folder != OWN_UNIT_FOLDER);
    let is_override = others.any(|folder| step.machine.path(folder).join(name).exists());
    if is_override || file.parent() != Some(&own_folder) {
        return Ok(());
    }
    let links = disk::entries(&own_folder).map(|wants| wants.join(name));
    let links = Vec::from_iter(links.filter(|link| link.is_symlink()));
    if !links.is_empty() && step.machine.find_program("systemctl").is_some() {
        links.iter().try_for_each(|link| before_removal(link))?;
        systemctl(step, &["disable", "--no-reload"], &[name])?;
    }
    Ok(())
}
