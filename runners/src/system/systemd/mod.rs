//! Asking systemd about units, and starting and restarting them.

mod enablement;
mod unit_files;

use std::path::Path;

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
pub use enablement::*;
pub use unit_files::may_have_changed;

use crate::codes::UNIT_FAILED;
use crate::owed::Debt;
use crate::{Change, Machine, Program, StepContext, disk};

/// Where an administrator's units are, and where enabling a unit puts its links.
pub const OWN_UNIT_FOLDER: &str = "/etc/systemd/system";
/// In systemd's order of precedence.
const UNIT_FOLDERS: [&str; 4] = [
    OWN_UNIT_FOLDER,
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// While a startup script runs at boot, these wait for it. So would a unit ordered after one.
const END_OF_BOOT: [&str; 4] = [
    "multi-user.target",
    "graphical.target",
    "google-startup-scripts.service",
    "cloud-final.service",
];

pub enum Start {
    Running(Change),
    NotYet(String),
}

pub fn are_active(step: &StepContext, names: &[&str]) -> Result<bool> {
    Ok(is_running(step.machine)
        && State::of(step, names)?[..names.len()].iter().all(State::is_active))
}

/// Starts what is not running, restarts what is owed a restart, and waits for both.
pub fn start(step: &StepContext, names: &[&str]) -> Result<Start> {
    let all = names.join(" and ");
    if !is_running(step.machine) {
        return Ok(Start::NotYet(format!("systemd is not running, so {all} did not start")));
    }
    reload_if_owed(step)?;
    let states = State::of(step, names)?;
    let (states, ends_of_boot) = states.split_at(names.len());
    let waiting = END_OF_BOOT.iter().zip(ends_of_boot).filter(|(_, state)| state.has_job());
    let waiting: Vec<_> = waiting.map(|(name, _)| name).collect();
    let blocked = waiting.iter().find(|end| states.iter().any(|state| state.lists("After", end)));

    let units = || names.iter().copied().zip(states);
    let stale: Vec<_> = units().filter(|(name, _)| step.owed.has(&restart(name))).collect();
    // One that this boot is already starting is only waited for.
    let is_down = |state: &State| !state.is_active() && !state.has_job();
    let change = match stale.is_empty() && !states.iter().any(is_down) {
        true if states.iter().all(State::is_active) => {
            return Ok(Start::Running(Change::Unchanged));
        }
        true => Change::Unchanged,
        false => {
            // systemd refuses a unit that started too often: Docker, after three times a minute.
            step.supervisor.run(
                &Program::new("systemctl").args(["reset-failed", "--"]).args(names).captured(),
            )?;
            Change::Changed
        }
    };
    // systemd itself restarts a service along with its socket, and the start waits for that.
    let follows = |state: &State| stale.iter().any(|(name, _)| state.lists("Requires", name));
    let leaders: Vec<_> = stale.iter().filter(|(_, state)| !follows(state)).map(|u| u.0).collect();
    for (verb, names) in [("restart", &leaders[..]), ("start", names)] {
        let options = blocked.map(|_| "--no-block");
        systemctl(step, &[verb].into_iter().chain(options).collect::<Vec<_>>(), names)?;
    }
    stale.iter().try_for_each(|(name, _)| step.owed.pay(&restart(name)))?;
    Ok(match blocked {
        Some(end) => {
            Start::NotYet(format!("{all} will start after this script, being ordered after {end}"))
        }
        None => Start::Running(change),
    })
}

fn restart(name: &str) -> Debt {
    Debt::Restart(name.to_owned())
}

/// A socket takes its service down with it, so the two are restarted together or else twice.
pub fn restarts_with(unit: &str, names: &[&str]) -> bool {
    names.iter().any(|name| Path::new(name).file_stem() == Path::new(unit).file_stem())
}

pub fn restart_if_running(step: &StepContext, names: &[&str]) -> Result<Change> {
    if !is_running(step.machine) {
        return Ok(Change::Unchanged);
    }
    reload_if_owed(step)?;
    if names.is_empty() {
        return Ok(Change::Unchanged);
    }
    let states = names.iter().zip(State::of(step, names)?);
    let running = states.filter(|(_, state)| state.is_active() || state.has_job());
    let running: Vec<_> = running.map(|(&name, _)| name).collect();
    start(step, &running)?;
    names.iter().try_for_each(|name| step.owed.pay(&restart(name)))?;
    Ok(if running.is_empty() { Change::Unchanged } else { Change::Changed })
}

pub fn exists(machine: &Machine, name: &str) -> bool {
    unit_file(machine, name).is_some()
}

pub fn unit_file(machine: &Machine, name: &str) -> Option<String> {
    UNIT_FOLDERS.iter().find_map(|folder| disk::read_text(machine.path(folder).join(name)).ok())
}

pub fn is_running(machine: &Machine) -> bool {
    machine.path("/run/systemd/system").is_dir()
}

fn reload_if_owed(step: &StepContext) -> Result<()> {
    if step.owed.has(&Debt::Reload) {
        step.supervisor.run_checked(&Program::new("systemctl").arg("daemon-reload").captured())?;
        step.owed.pay(&Debt::Reload)?;
    }
    Ok(())
}

/// Does nothing when there are no names. A failure brings the units' last lines of output into the log.
pub fn systemctl(step: &StepContext, command: &[&str], names: &[&str]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let program = Program::new("systemctl").args(command).arg("--").args(names);
    let finished = step.supervisor.run(&program.captured())?;
    if !finished.succeeded() && is_running(step.machine) {
        let units = names.iter().map(|name| format!("--unit={name}"));
        let recent = ["--boot", "--no-pager", "--output=cat", "--lines=20"];
        step.supervisor.run(&Program::new("journalctl").args(recent).args(units))?;
    }
    let failure = || format!("cannot {} {}", command[0], names.join(" and "));
    finished.require_success("systemctl").map(drop).with_code(UNIT_FAILED, failure)
}

/// What `systemctl show` says of one unit.
pub struct State(String);

impl State {
    pub fn of_one(step: &StepContext, name: &str) -> Result<Self> {
        let properties = "--property=LoadState,LoadError,ActiveState,After";
        let show = Program::new("systemctl").args(["show", name, properties]);
        Ok(Self(step.supervisor.run_checked(&show.captured())?.stdout_text()))
    }

    /// The unit that waits for this script, and that this unit is ordered after, if there is one.
    pub fn blocked_by(&self, step: &StepContext) -> Result<Option<&'static str>> {
        if !END_OF_BOOT.iter().any(|end| self.lists("After", end)) {
            return Ok(None);
        }
        let mut ends = END_OF_BOOT.into_iter().zip(Self::of(step, &[])?);
        Ok(ends.find(|(end, state)| state.has_job() && self.lists("After", end)).map(|it| it.0))
    }

    /// Of each named unit, and then of each of [`END_OF_BOOT`].
    fn of(step: &StepContext, names: &[&str]) -> Result<Vec<Self>> {
        let show =
            Program::new("systemctl").args(["show", "--property=ActiveState,Job,After,Requires"]);
        let shown = step
            .supervisor
            .run_checked(&show.arg("--").args(names).args(END_OF_BOOT).captured())?;
        let states: Vec<_> = shown.stdout_text().split("\n\n").map(|s| Self(s.into())).collect();
        let asked = names.len() + END_OF_BOOT.len();
        ensure!(states.len() == asked, "systemctl showed {} of {asked} units", states.len());
        Ok(states)
    }

    pub fn get(&self, property: &str) -> &str {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.strip_prefix(property)?.strip_prefix('=')).unwrap_or_default()
    }

    fn has_job(&self) -> bool {
        !matches!(self.get("Job"), "" | "0")
    }

    fn is_active(&self) -> bool {
        self.get("ActiveState") == "active"
    }

    fn lists(&self, relation: &str, unit: &str) -> bool {
        self.get(relation).split(' ').any(|other| other == unit)
    }
}
