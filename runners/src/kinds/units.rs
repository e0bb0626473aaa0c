//! The step that enables, starts and restarts systemd units.

use anyhow::Result;
use bootpack_bundle::Units;

use super::{Applied, Check, StepKind, Undone};
use crate::ledger::Ledger;
use crate::step::pending::{Pending, Task};
use crate::system::systemd::{self, Start};
use crate::{Change, StepContext};

impl StepKind for Units {
    /// The name of one unit.
    type UndoRecord = String;

    fn check(&self, step: &StepContext) -> Result<Check> {
        if step.machine.find_program("systemctl").is_none() {
            return Ok(Check::CannotTell("there is no systemd here"));
        }
        let (names, held) = (names(self), Ledger::read(step.machine).unwrap_or_default().units);
        for &name in &names {
            if !systemd::is_enabled(step.machine, name) {
                return Ok(Check::Differs(format!("{name} is not enabled")));
            } else if held.get(name).is_some_and(|holders| !holders.contains(step.run)) {
                return Ok(Check::Differs(format!("only another bundle has enabled {name}")));
            }
        }
        Ok(if Pending::of(step).has(Task::Reload) || !pending_restarts(&names, step).is_empty() {
            Check::Differs("a change of configuration has not taken effect".to_owned())
        } else if self.start && !systemd::are_active(step, &names)? {
            Check::Differs(format!("{} should be running", names.join(" and ")))
        } else {
            Check::InPlace
        })
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let names = names(self);
        if step.machine.find_program("systemctl").is_none() {
            return Ok(Applied::Skipped(format!(
                "there is no systemd here to run {}",
                names.join(" and ")
            )));
        }
        let enabled = enable(&names, step)?;
        let restarts = pending_restarts(&names, step);
        let restarts: Vec<_> = restarts.iter().map(String::as_str).collect();
        if !self.start {
            return Ok((enabled | systemd::restart_if_running(step, &restarts)?).into());
        }
        let is_another_unit =
            |name: &&str| !names.contains(name) && systemd::exists(step.machine, name);
        let all: Vec<_> =
            names.iter().copied().chain(restarts.into_iter().filter(is_another_unit)).collect();
        Ok(match systemd::start(step, &all)? {
            Start::Running(started) => (enabled | started).into(),
            Start::NotYet(reason) => Applied::Skipped(reason),
        })
    }

    fn undo_records(&self) -> Vec<String> {
        self.names.clone()
    }

    /// Disables a unit that no other bundle wants. It is left running, since stopping it could
    /// take a filesystem or a container from under a job.
    fn undo(name: &String, step: &StepContext) -> Result<Undone> {
        let mut ledger = Ledger::open(step)?;
        let Some(holders) = ledger.entries.units.get_mut(name) else {
            return Ok(Undone::NothingToDo);
        };
        let mut undone = Undone::NothingToDo;
        if holders.remove(step.run) && holders.is_empty() {
            ledger.entries.units.remove(name);
            if systemd::exists(step.machine, name) {
                systemd::systemctl(step, &["disable"], &[name])?;
                undone = Undone::Reverted(format!("disabled {name}"));
            }
        }
        ledger.save().map(|()| undone)
    }
}

fn names(units: &Units) -> Vec<&str> {
    units.names.iter().map(String::as_str).collect()
}

fn pending_restarts(names: &[&str], step: &StepContext) -> Vec<String> {
    let mut restarts = Pending::of(step).restarts();
    restarts.retain(|unit| systemd::restarts_with(unit, names));
    restarts
}

fn enable(names: &[&str], step: &StepContext) -> Result<Change> {
    let is_disabled = |name: &&str| !systemd::is_enabled(step.machine, name);
    let disabled: Vec<_> = names.iter().copied().filter(is_disabled).collect();
    let mut ledger = Ledger::open(step)?;
    for &name in names {
        if disabled.contains(&name) || ledger.entries.units.contains_key(name) {
            ledger.entries.units.entry(name.to_owned()).or_default().insert(step.run.clone());
        }
    }
    ledger.save()?;
    if disabled.is_empty() {
        return Ok(Change::Unchanged);
    }
    Pending::of(step).add(Task::Reload)?;
    systemd::systemctl(step, &["enable", "--no-reload"], &disabled)?;
    Ok(Change::Changed)
}

#[cfg(test)]
mod tests;
