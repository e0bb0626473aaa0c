//! The step that enables, starts and restarts an option's systemd units.

use anyhow::Result;
use bootpack_bundle::Units;

use super::StepKind;
use crate::effects::{Effects, Reach, Setting, Write};
use crate::owed::Debt;
use crate::system::systemd::{self, Start};
use crate::{Applied, Change, Check, Machine, Pass};

impl StepKind for Units {
    fn effects(&self, _: &Machine) -> Effects {
        let enabled = |name: &String| Write::setting(Setting::UnitStart, name, systemd::ENABLED);
        Effects::of(Reach::System, self.names.iter().map(enabled).collect())
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let step = pass.step;
        let names = Vec::from_iter(self.names.iter().map(String::as_str));
        if step.machine.find_program("systemctl").is_none() {
            return pass.skip("there is no systemd here");
        }
        let enabled = enable(&names, pass)?;
        pass.confirm_claims()?;
        let mut restarts = step.owed.restarts();
        restarts.retain(|unit| systemd::restarts_with(unit, &names));
        let restarts = Vec::from_iter(restarts.iter().map(String::as_str));
        if step.owed.has(&Debt::Reload) || !restarts.is_empty() {
            pass.found(Check::Differs(
                "a change of configuration has not taken effect".to_owned(),
            ))?;
        } else if !self.start || systemd::are_active(step, &names)? {
            return Ok(());
        }
        pass.found(Check::Differs(format!("{} should be running", names.join(" and "))))?;
        if !self.start {
            pass.ends_as((enabled | systemd::restart_if_running(step, &restarts)?).into());
            return Ok(());
        }
        let is_another_unit =
            |name: &&str| !names.contains(name) && systemd::exists(step.machine, name);
        let all = Vec::from_iter(
            names.iter().copied().chain(restarts.into_iter().filter(is_another_unit)),
        );
        pass.ends_as(match systemd::start(step, &all)? {
            Start::Running(started) => (enabled | started).into(),
            Start::NotYet(reason) => Applied::Skipped(reason),
        });
        Ok(())
    }
}

fn enable(names: &[&str], pass: &Pass) -> Result<Change> {
    let step = pass.step;
    let disabled = Vec::from_iter(
        names.iter().copied().filter(|name| !systemd::is_enabled(step.machine, name)),
    );
    for name in &disabled {
        pass.needs(format_args!("{name} is not enabled"))?;
        pass.enter_setting((Setting::UnitStart, name), Some(systemd::DISABLED), systemd::ENABLED)?;
        step.owed.add(&[Debt::Reload])?;
    }
    systemd::systemctl(step, &["enable", "--no-reload"], &disabled)?;
    Ok(if disabled.is_empty() { Change::Unchanged } else { Change::Changed })
}

#[cfg(test)]
mod tests;
