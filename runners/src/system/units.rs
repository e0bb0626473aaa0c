//! The step that enables, starts and restarts systemd units.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::Units;

use super::ledger::{self, Ledger};
use super::owed::{Debt, Owed};
use super::probe::find_program;
use crate::{Change, Host, Program};

/// In systemd's order of precedence. The first is where enabling puts its links.
const UNIT_FOLDERS: [&str; 4] = [
    "/etc/systemd/system",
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

pub fn apply_units(host: &dyn Host, units: &Units) -> Result<Change> {
    let names: Vec<_> = units.names.iter().map(String::as_str).collect();
    if find_program("systemctl").is_none() {
        host.skip(&format!("there is no systemd here to run {}", names.join(" and ")));
        return Ok(Change::Unchanged);
    }
    let mut change = enable(host, &names)?;
    let owed = Owed::of(host).restarts();
    let stale: Vec<_> = owed.iter().map(String::as_str).filter(|n| goes_with(n, &names)).collect();
    if units.start {
        let others = stale.iter().filter(|name| !names.contains(name) && unit_file(name).is_some());
        let names: Vec<_> = names.iter().chain(others).copied().collect();
        return Ok(match start(host, &names)? {
            Start::Running(started) => change | started,
            Start::NotYet(reason) => {
                host.skip(&reason);
                Change::Unchanged
            }
        });
    }
    change |= restart_if_running(host, &stale)?;
    Ok(change)
}

/// Starts what is not running, restarts what is owed it, and waits for both.
pub fn start(host: &dyn Host, names: &[&str]) -> Result<Start> {
    let all = names.join(" and ");
    if !systemd_is_running() {
        return Ok(Start::NotYet(format!("systemd is not running, so {all} did not start")));
    }
    let owed = Owed::of(host);
    reload_if_owed(host)?;
    let states = State::of(host, names)?;
    let (states, ends_of_boot) = states.split_at(names.len());
    let waiting = END_OF_BOOT.iter().zip(ends_of_boot).filter(|(_, state)| state.has_job());
    let waiting: Vec<_> = waiting.map(|(name, _)| name).collect();
    let blocked = waiting.iter().find(|end| states.iter().any(|state| state.lists("After", end)));

    let units = || names.iter().copied().zip(states);
    let stale: Vec<_> = units().filter(|(name, _)| owed.has(Debt::Restart(name))).collect();
    // One that this boot is already starting is only waited for.
    let is_down = |state: &State| !state.is_active() && !state.has_job();
    let change = match stale.is_empty() && !states.iter().any(is_down) {
        true if states.iter().all(State::is_active) => {
            return Ok(Start::Running(Change::Unchanged));
        }
        true => Change::Unchanged,
        false => {
            // systemd refuses a unit that started too often: Docker, after three times a minute.
            host.run(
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
        systemctl(host, &[verb].into_iter().chain(options).collect::<Vec<_>>(), names)?;
    }
    stale.iter().try_for_each(|(name, _)| owed.strike(Debt::Restart(name)))?;
    Ok(match blocked {
        Some(end) => {
            Start::NotYet(format!("{all} will start after this script, being ordered after {end}"))
        }
        None => Start::Running(change),
    })
}

/// Disables the units that only this bundle key enabled. They are left running, since stopping
/// one could take a filesystem or a container from under a job.
pub fn disable_dropped(host: &dyn Host, kept: &[&str]) -> Result<()> {
    let Some(mut ledger) = Ledger::open_existing()? else { return Ok(()) };
    let holder = ledger::holder(host);
    for (name, holders) in &mut ledger.entries.units {
        let dropped = !kept.contains(&name.as_str());
        if dropped && holders.remove(&holder) && holders.is_empty() && unit_file(name).is_some() {
            systemctl(host, &["disable"], &[name])?;
            host.log(&format!("disabled {name}: its option is no longer set"));
        }
    }
    ledger.entries.units.retain(|_, holders| !holders.is_empty());
    ledger.save()
}

/// Makes the restarts that an undoing owes to units which no step will attend to.
pub fn settle_dropped(host: &dyn Host, kept: &[&str]) -> Result<()> {
    let owed = Owed::of(host).restarts();
    let dropped = owed.iter().map(String::as_str).filter(|name| !goes_with(name, kept));
    restart_if_running(host, &dropped.collect::<Vec<_>>()).map(drop)
}

/// A socket takes its service down with it, so the two are restarted together or else twice.
fn goes_with(unit: &str, names: &[&str]) -> bool {
    names.iter().any(|name| Path::new(name).file_stem() == Path::new(unit).file_stem())
}

fn restart_if_running(host: &dyn Host, names: &[&str]) -> Result<Change> {
    if !systemd_is_running() {
        return Ok(Change::Unchanged);
    }
    reload_if_owed(host)?;
    if names.is_empty() {
        return Ok(Change::Unchanged);
    }
    let states = names.iter().zip(State::of(host, names)?);
    let running = states.filter(|(_, state)| state.is_active() || state.has_job());
    let running: Vec<_> = running.map(|(&name, _)| name).collect();
    start(host, &running)?;
    names.iter().try_for_each(|name| Owed::of(host).strike(Debt::Restart(name)))?;
    Ok(if running.is_empty() { Change::Unchanged } else { Change::Changed })
}

fn enable(host: &dyn Host, names: &[&str]) -> Result<Change> {
    let disabled: Vec<_> = names.iter().copied().filter(|name| !is_enabled(name)).collect();
    let mut ledger = Ledger::open()?;
    for &name in names {
        if disabled.contains(&name) || ledger.entries.units.contains_key(name) {
            ledger.entries.units.entry(name.to_owned()).or_default().insert(ledger::holder(host));
        }
    }
    ledger.save()?;
    if disabled.is_empty() {
        return Ok(Change::Unchanged);
    }
    Owed::of(host).add(Debt::Reload)?;
    systemctl(host, &["enable", "--no-reload"], &disabled)?;
    Ok(Change::Changed)
}

/// Whether every link that the unit's `[Install]` section asks for is there.
fn is_enabled(name: &str) -> bool {
    let Some(text) = unit_file(name).filter(|text| !text.is_empty()) else { return false };
    text.lines().filter_map(|line| line.split_once('=')).all(|(key, targets)| {
        let kind = match key.trim() {
            "WantedBy" => "wants",
            "RequiredBy" => "requires",
            _ => return true,
        };
        let link = |target| Path::new(UNIT_FOLDERS[0]).join(format!("{target}.{kind}/{name}"));
        targets.split_whitespace().all(|target| link(target).is_symlink())
    })
}

fn unit_file(name: &str) -> Option<String> {
    UNIT_FOLDERS.iter().find_map(|folder| fs::read_to_string(Path::new(folder).join(name)).ok())
}

fn systemd_is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

fn reload_if_owed(host: &dyn Host) -> Result<()> {
    let owed = Owed::of(host);
    if owed.has(Debt::Reload) {
        host.check(&Program::new("systemctl").arg("daemon-reload").captured())?;
        owed.strike(Debt::Reload)?;
    }
    Ok(())
}

/// Does nothing when there are no names. A failure brings the units' last words into the log.
fn systemctl(host: &dyn Host, command: &[&str], names: &[&str]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let program = Program::new("systemctl").args(command).arg("--").args(names);
    let finished = host.run(&program.captured())?;
    if !finished.succeeded() && systemd_is_running() {
        let units = names.iter().map(|name| format!("--unit={name}"));
        let recent = ["--boot", "--no-pager", "--output=cat", "--lines=20"];
        host.run(&Program::new("journalctl").args(recent).args(units))?;
    }
    let failure = || format!("cannot {} {}", command[0], names.join(" and "));
    finished.require_success("systemctl").map(drop).with_context(failure)
}

/// What `systemctl show` says of one unit.
struct State(String);

impl State {
    /// Of each named unit, and then of each of [`END_OF_BOOT`].
    fn of(host: &dyn Host, names: &[&str]) -> Result<Vec<Self>> {
        let show =
            Program::new("systemctl").args(["show", "--property=ActiveState,Job,After,Requires"]);
        let shown = host.check(&show.arg("--").args(names).args(END_OF_BOOT).captured())?;
        let states: Vec<_> = shown.stdout_text().split("\n\n").map(|s| Self(s.into())).collect();
        let asked = names.len() + END_OF_BOOT.len();
        ensure!(states.len() == asked, "systemctl showed {} of {asked} units", states.len());
        Ok(states)
    }

    fn get(&self, property: &str) -> &str {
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
