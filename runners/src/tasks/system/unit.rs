//! The `systemd` and `service` modules.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::system::{Unit, UnitState};
use bootpack_bundle::{bail_with, ensure_with};

use crate::codes::UNIT_FAILED;
use crate::effects::{Effects, Setting, Write};
use crate::system::systemd::{self, DISABLED, ENABLED, MASKED, State, UNMASKED};
use crate::{Applied, Check, Machine, Pass, Program, StepContext};

const ALWAYS_ACTS: &str = "the task restarts or reloads something";

/// Returns the task's writes, and adds the rest to `effects`.
pub fn add_effects(unit: &Unit, machine: &Machine, effects: &mut Effects) -> Vec<Write> {
    let folder = machine.path(systemd::OWN_UNIT_FOLDER);
    let restarts = matches!(unit.state, Some(UnitState::Restarted | UnitState::Reloaded));
    if unit.daemon_reload && !restarts {
        effects.reads.push(folder.clone());
    }
    let Some(name) = &unit.name else { return Vec::new() };
    if restarts {
        let file = folder.join(systemd::full_name(name));
        effects.reads.extend([file.with_added_extension("d"), file]);
    }
    effects.stays.extend(unit.state.map(|state| match state {
        UnitState::Started => format!("the running unit {name}"),
        UnitState::Stopped => format!("the stop of the unit {name}"),
        UnitState::Restarted | UnitState::Reloaded => format!("what the unit {name} has last read"),
    }));
    settings(unit)
        .map(|(setting, value)| Write::setting(setting, &systemd::full_name(name), value))
        .collect()
}

/// Unmasking changes whether a unit counts as enabled, so it comes first.
fn settings(unit: &Unit) -> impl Iterator<Item = (Setting, &'static str)> {
    let mask =
        unit.masked.map(|is_masked| (Setting::UnitMask, if is_masked { MASKED } else { UNMASKED }));
    let start = unit
        .enabled
        .map(|is_enabled| (Setting::UnitStart, if is_enabled { ENABLED } else { DISABLED }));
    mask.into_iter().chain(start)
}

pub fn converge(unit: &Unit, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let is_running = systemd::is_running(step.machine);
    let reloads = is_running && unit.daemon_reload && systemd::may_have_changed(step.machine);
    let reexecutes = is_running && unit.daemon_reexec;
    let commands = [("daemon-reload", reloads), ("daemon-reexec", reexecutes)];
    for (command, _) in
        commands.into_iter().filter(|(_, is_needed)| *is_needed && !pass.only_looks())
    {
        let reload =
            step.supervisor.run_checked(&Program::new("systemctl").arg(command).captured());
        reload.with_code(UNIT_FAILED, || "cannot reload systemd")?;
    }
    if let Some(name) = &unit.name {
        converge_named(unit, name, pass)?;
    }
    pass.found(match (reloads, reexecutes) {
        (true, false) => Check::CannotTell(ALWAYS_ACTS),
        (_, true) => Check::AlwaysActs(ALWAYS_ACTS),
        (false, false) => Check::InPlace,
    })
}

fn converge_named(unit: &Unit, name: &str, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let state = systemd::is_running(step.machine).then(|| State::of_one(step, name)).transpose()?;
    match &state {
        Some(state) => require_usable(unit, name, state)?,
        None if unit.enabled.is_some() || unit.state.is_some() => {
            let exists =
                !systemd::enablement(step, name)?.1.trim_start_matches("not-found").is_empty();
            ensure_with!(exists, UNIT_FAILED, "there is no unit {name}");
        }
        None => {}
    }
    let mut has_changed = false;
    let mut settings = Vec::from_iter(settings(unit));
    // A masked unit cannot be disabled, and another version of the bundle may have enabled it.
    if unit.masked == Some(true)
        && unit.enabled == Some(false)
        && step.claims.borrow().rules.is_live
    {
        settings.reverse();
    }
    for (setting, value) in settings {
        let name = &if value == DISABLED {
            systemd::without_alias(step.machine, name)
        } else {
            name.to_owned()
        };
        if has_value(name, value, step)? {
            continue;
        }
        pass.needs(format_args!("systemd has to {} {name}", systemd::verb_for(value)))?;
        pass.enter_setting(
            (setting, &systemd::full_name(name)),
            systemd::setting(step, setting, name)?,
            value,
        )?;
        systemd::set(step, name, value)?;
        has_changed = true;
    }
    match state {
        Some(state) => return change_state(unit, name, &state, pass),
        None if unit.state.is_some() => {
            pass.found(Check::CannotTell("systemd is not running"))?;
            let reason =
                format!("systemd is not running, so {name} was neither started nor stopped");
            if has_changed { pass.warn(&reason) } else { pass.ends_as(Applied::Skipped(reason)) }
        }
        None => {}
    }
    Ok(())
}

fn change_state(unit: &Unit, name: &str, state: &State, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let Some(verb) = state_verb(unit, state) else { return Ok(()) };
    match unit.state {
        Some(UnitState::Restarted | UnitState::Reloaded) => pass.always_needs(ALWAYS_ACTS)?,
        _ => pass.needs(format_args!("systemd has to {verb} {name}"))?,
    }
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
    Ok(())
}

/// A unit that does not exist can still be masked.
fn require_usable(unit: &Unit, name: &str, state: &State) -> Result<()> {
    let only_masks = unit.enabled.is_none() && unit.state.is_none();
    match state.get("LoadState") {
        "not-found" => {
            ensure_with!(only_masks, UNIT_FAILED, "there is no unit {name}");
        }
        // `LoadError` cannot decide this, since systemd 239 prints one for every unit.
        "masked" | "loaded" => {}
        _ => bail_with!(UNIT_FAILED, "systemd cannot load {name}: {}", state.get("LoadError")),
    }
    Ok(())
}

fn has_value(name: &str, value: &str, step: &StepContext) -> Result<bool> {
    if matches!(value, MASKED | UNMASKED) {
        return Ok(systemd::setting(step, Setting::UnitMask, name)? == Some(value));
    }
    let is_enabled = has_its_links(name, step) || {
        let (succeeded, word) = systemd::enablement(step, name)?;
        succeeded && !matches!(&*word, "enabled-runtime" | "indirect" | "alias")
    };
    Ok(is_enabled == (value == ENABLED))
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
    let file = systemd::full_name(name);
    let is_wanted =
        |line: &str| line.strip_prefix("WantedBy=").is_some_and(|it| !it.trim().is_empty());
    !step.machine.path("/run/systemd/system").join(&file).is_symlink()
        && systemd::unit_file(step.machine, &file).is_some_and(|text| text.lines().any(is_wanted))
        && systemd::is_enabled(step.machine, &file)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};

    fn task(unit: serde_json::Value) -> bootpack_bundle::Task {
        let operations = [json!({"system": {"unit": unit}})];
        parse(json!({"playbook": "a.yml", "name": "a", "line": 1, "operations": operations}))
    }

    #[test]
    fn the_load_error_that_systemd_239_shows_for_a_healthy_unit_is_none() {
        for (load_state, is_usable) in [("loaded", true), ("error", false)] {
            let machine = TestMachine::new();
            machine.write("/run/systemd/system/.keep", "");
            let shown = format!("LoadState={load_state}\nLoadError= \"\"\nActiveState=active");
            machine.program("systemctl", &format!("echo '{shown}'"));
            let applied = machine.apply(&task(json!({"name": "a", "state": "started"})));
            assert_eq!(applied.ok(), is_usable.then_some(Applied::Unchanged));
        }
    }

    #[test]
    fn a_unit_is_disabled_by_its_real_name() {
        let machine = TestMachine::new();
        machine.write("/usr/lib/systemd/system/real.service", "[Install]");
        let alias = machine.path("/usr/lib/systemd/system/old.service");
        std::os::unix::fs::symlink("real.service", alias).unwrap();
        machine.program("systemctl", "[[ $2 == old ]] && echo alias || echo enabled");
        machine.apply(&task(json!({"name": "old", "enabled": false}))).unwrap();
        assert_eq!(machine.commands().last().unwrap(), "systemctl disable -- real.service");
    }

    #[test]
    fn without_a_running_systemd_a_unit_is_enabled_and_not_said_to_be_started() {
        let machine = TestMachine::new();
        let systemctl = "case $1 in enable) touch $ROOT/on ;; *) [[ -e $ROOT/on ]] && echo enabled || ! echo disabled ;; esac";
        machine.program("systemctl", systemctl);
        let task = task(json!({"name": "a", "enabled": true, "state": "started"}));
        assert_eq!(machine.apply(&task).unwrap(), Applied::Changed);
        assert!(machine.logged.take()[0].contains("neither started nor stopped"));
        assert!(matches!(machine.apply(&task).unwrap(), Applied::Skipped(_)));
        assert!(machine.commands().iter().all(|command| !command.contains("start")));
    }
}
