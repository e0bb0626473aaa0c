//! `systemd`, and `service`, which hands its arguments to `systemd` on every supported system.

use anyhow::Result;
use bootpack_bundle::task::system::{Unit, UnitState};

use super::reading::{is_set, word};
use crate::lower::playbooks::arguments::Arguments;
use crate::lower::playbooks::needs_ansible::leave;

pub fn lower(arguments: &mut Arguments) -> Result<Unit> {
    let name = arguments.text_with_facts(&["name", "service", "unit"])?;
    let state = arguments.choice(&["state"], &["started", "stopped", "restarted", "reloaded"])?;
    arguments.choice(&["scope"], &["system"])?;
    let mut unit = Unit {
        daemon_reload: is_set(arguments, &["daemon_reload", "daemon-reload"])?,
        daemon_reexec: is_set(arguments, &["daemon_reexec", "daemon-reexec"])?,
        name: name.map(|name| word("the unit", name, "._:@\\-")).transpose()?,
        masked: arguments.flag(&["masked"])?,
        enabled: arguments.flag(&["enabled"])?,
        state: state.map(|state| match state {
            "started" => UnitState::Started,
            "stopped" => UnitState::Stopped,
            "restarted" => UnitState::Restarted,
            _ => UnitState::Reloaded,
        }),
        no_block: is_set(arguments, &["no_block"])?,
    };
    let acts_on_unit = unit.masked.is_some() || unit.enabled.is_some() || unit.state.is_some();
    if acts_on_unit && unit.name.is_none() {
        leave!("the task lacks the `name` of a unit");
    } else if !acts_on_unit && !unit.daemon_reload && !unit.daemon_reexec {
        leave!("the task has none of `state`, `enabled`, `masked` and `daemon_reload`");
    }
    unit.name.take_if(|_| !acts_on_unit);
    Ok(unit)
}
