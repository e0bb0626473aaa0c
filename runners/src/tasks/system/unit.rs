//! The `systemd` and `service` modules.

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::system::{Unit, UnitState};

use super::{unit_files, unit_undo};
use crate::codes::UNIT_FAILED;
use crate::kinds::{Applied, Check};
use crate::system::systemd::{self, State};
use crate::{Change, Program, StepContext};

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

pub fn check(unit: &Unit, step: &StepContext) -> Result<Check> {
    let always_acts = matches!(unit.state, Some(UnitState::Restarted | UnitState::Reloaded));
    if !systemd::is_running(step.machine) {
        return Ok(Check::CannotTell("systemd is not running"));
    }
    let otherwise = match always_acts || unit.daemon_reexec || needs_reload(unit, step) {
        true => Check::CannotTell("the task restarts or reloads something"),
        false => Check::InPlace,
    };
    let Some(name) = &unit.name else { return Ok(otherwise) };
    let state = State::of_one(step, name)?;
    if let Err(error) = require_usable(unit, name, &state) {
        return Ok(Check::Differs(error.to_string()));
    }
    let verb = mask_verb(unit, name, step)?.or(enable_verb(unit, name, step)?);
    Ok(match verb.or(state_verb(unit, &state).filter(|_| !always_acts)) {
        Some(verb) => Check::Differs(format!("systemd has to {verb} {name}")),
        None => otherwise,
    })
}

pub fn apply(unit: &Unit, step: &StepContext) -> Result<Applied> {
    let is_running = systemd::is_running(step.machine);
    let reloads =
        [("daemon-reload", needs_reload(unit, step)), ("daemon-reexec", unit.daemon_reexec)];
    for (command, _) in reloads.into_iter().filter(|(_, is_needed)| *is_needed && is_running) {
        let reload =
            step.supervisor.run_checked(&Program::new("systemctl").arg(command).captured());
        reload.with_code(UNIT_FAILED, || "cannot reload systemd")?;
    }
    let Some(name) = &unit.name else { return Ok(Applied::Unchanged) };
    let state = is_running.then(|| State::of_one(step, name)).transpose()?;
    match &state {
        Some(state) => require_usable(unit, name, state)?,
        None if unit.enabled.is_some() || unit.state.is_some() => {
            let exists = !enablement(name, step)?.1.trim_start_matches("not-found").is_empty();
            ensure_with!(exists, UNIT_FAILED, "there is no unit {name}");
        }
        None => {}
    }
    let mut change = Change::Unchanged;
    // Unmasking changes whether a unit counts as enabled, so that is asked only afterwards.
    for find_verb in [mask_verb, enable_verb] {
        if let Some(verb) = find_verb(unit, name, step)? {
            unit_undo::note(name, verb, &enablement(name, step)?.1, step)?;
            systemd::systemctl(step, &[verb], &[name])?;
            change = Change::Changed;
        }
    }
    match state {
        Some(state) => change |= change_state(unit, name, &state, step)?,
        None if unit.state.is_some() => {
            let reason =
                format!("systemd is not running, so {name} was neither started nor stopped");
            if change == Change::Unchanged {
                return Ok(Applied::Skipped(reason));
            }
            step.supervisor.warn(&reason);
        }
        None => {}
    }
    Ok(change.into())
}

fn change_state(unit: &Unit, name: &str, state: &State, step: &StepContext) -> Result<Change> {
    let Some(verb) = state_verb(unit, state) else { return Ok(Change::Unchanged) };
    // What a masked unit is ordered after shows only once it is unmasked.
    let unmasked = (unit.masked == Some(false)).then(|| State::of_one(step, name)).transpose()?;
    let blocker = match verb {
        "stop" => None,
        _ => unmasked.as_ref().unwrap_or(state).blocked_by(step)?,
    };
    let no_block = (unit.no_block || blocker.is_some()).then_some("--no-block");
    systemd::systemctl(step, &Vec::from_iter([verb].into_iter().chain(no_block)), &[name])?;
    if let Some(end) = blocker {
        step.supervisor
            .warn(&format!("{name} will {verb} after this script, being ordered after {end}"));
    }
    Ok(Change::Changed)
}

fn needs_reload(unit: &Unit, step: &StepContext) -> bool {
    unit.daemon_reload && unit_files::may_have_changed(step.machine)
}

/// A unit that does not exist can still be masked.
fn require_usable(unit: &Unit, name: &str, state: &State) -> Result<()> {
    let only_masks = unit.enabled.is_none() && unit.state.is_none();
    match state.get("LoadState") {
        "not-found" => {
            ensure_with!(only_masks, UNIT_FAILED, "there is no unit {name}");
        }
        "masked" => {}
        _ => {
            let error = state.get("LoadError");
            ensure_with!(error.is_empty(), UNIT_FAILED, "systemd cannot load {name}: {error}");
        }
    }
    Ok(())
}

fn mask_verb(unit: &Unit, name: &str, step: &StepContext) -> Result<Option<&'static str>> {
    let Some(wanted) = unit.masked else { return Ok(None) };
    let is_masked = enablement(name, step)?.1 == "masked";
    Ok((is_masked != wanted).then_some(if wanted { "mask" } else { "unmask" }))
}

fn enable_verb(unit: &Unit, name: &str, step: &StepContext) -> Result<Option<&'static str>> {
    let Some(wanted) = unit.enabled else { return Ok(None) };
    let is_enabled = has_its_links(name, step) || {
        let (succeeded, word) = enablement(name, step)?;
        succeeded && !matches!(&*word, "enabled-runtime" | "indirect" | "alias")
    };
    Ok((is_enabled != wanted).then_some(if wanted { "enable" } else { "disable" }))
}

fn state_verb(unit: &Unit, state: &State) -> Option<&'static str> {
    match (unit.state?, state.get("ActiveState")) {
        (UnitState::Started, "active" | "activating") => None,
        (UnitState::Restarted, "active" | "activating") => Some("restart"),
        (UnitState::Reloaded, "active" | "activating") => Some("reload"),
        (UnitState::Stopped, "active" | "activating" | "deactivating") => Some("stop"),
        (UnitState::Stopped, _) => None,
        _ => Some("start"),
    }
}

/// The usual way to be enabled, which shows without starting systemctl.
fn has_its_links(name: &str, step: &StepContext) -> bool {
    let has_type = name.rsplit_once('.').is_some_and(|(_, end)| UNIT_TYPES.contains(&end));
    let file = if has_type { name.to_owned() } else { format!("{name}.service") };
    let is_wanted =
        |line: &str| line.strip_prefix("WantedBy=").is_some_and(|it| !it.trim().is_empty());
    !step.machine.path("/run/systemd/system").join(&file).is_symlink()
        && systemd::unit_file(step.machine, &file).is_some_and(|text| text.lines().any(is_wanted))
        && systemd::is_enabled(step.machine, &file)
}

/// Whether `systemctl is-enabled` succeeds, and what it prints.
fn enablement(name: &str, step: &StepContext) -> Result<(bool, String)> {
    let asked =
        step.supervisor.run(&Program::new("systemctl").args(["is-enabled", name]).captured())?;
    Ok((asked.succeeded(), asked.stdout_text().trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};

    #[test]
    fn without_a_running_systemd_a_unit_is_enabled_and_not_said_to_be_started() {
        let machine = TestMachine::new();
        let systemctl = "case $1 in enable) touch $ROOT/on ;; *) [[ -e $ROOT/on ]] && echo enabled || ! echo disabled ;; esac";
        machine.program("systemctl", systemctl);
        let unit = parse(json!({"name": "a", "enabled": true, "state": "started"}));
        assert_eq!(apply(&unit, &machine.step()).unwrap(), Applied::Changed);
        assert!(machine.logged.take()[0].contains("neither started nor stopped"));
        assert!(matches!(apply(&unit, &machine.step()).unwrap(), Applied::Skipped(_)));
        assert!(machine.commands().iter().all(|command| !command.contains("start")));
    }
}
