//! The `apt` module.

use anyhow::Result;
use bootpack_bundle::task::system::{Apt, InputFile, PackageState};

use super::apt_wanted::{Wanted, expand, has_option};
use super::unless_in_place;
use crate::Check;
use crate::effects::{Setting, Write};
use crate::system::packages::attempts::{FailedAttempt, retry};
use crate::system::packages::deb;
use crate::system::packages::dpkg::Status;
use crate::system::packages::input_file::NOT_READ_YET;
use crate::system::packages::{apt, holds, lockstep, refresh};
use crate::{Change, Pass, Program, StepContext, disk};

/// Says which packages were installed only because others need them.
const AUTOMATIC_MARKS: &str = "/var/lib/apt/extended_states";

/// The versions that the task names.
pub fn writes(task: &Apt) -> Vec<Write> {
    let write = |wanted: Wanted| {
        Some(Write::setting(Setting::PackageVersion, wanted.name, wanted.named_version()?))
    };
    let names = task.names.iter().filter(|_| task.state != PackageState::Absent);
    names.map(|name| Wanted::parse(name)).filter_map(write).collect()
}

pub fn converge(task: &Apt, pass: &Pass) -> Result<()> {
    if !pass.only_looks() {
        request_refresh(task, !task.refresh_may_fail, pass.step)?;
    }
    unless_in_place(check(task, pass.step), pass, || apply(task, pass))
}

fn check(task: &Apt, step: &StepContext) -> Result<Check> {
    let list = |names: Vec<String>, how| (!names.is_empty()).then(|| names.join(", ") + how);
    let difference = match (&task.deb, task.state) {
        (Some(file), _) => match deb::is_installed(file, step)? {
            Some(is_installed) => {
                (!is_installed).then(|| format!("{} is not installed", file.name))
            }
            None => return Ok(NOT_READ_YET),
        },
        (None, PackageState::Absent) => list(to_remove(task, step)?, " should be removed"),
        (None, _) => list(missing(task, step)?, " should be installed")
            .or(list(marked_automatic(task, step)?, " could be removed automatically")),
    };
    Ok(match difference {
        Some(difference) => Check::Differs(difference),
        None if task.command.is_some() || wants_newest(task) => {
            Check::CannotTell("only apt knows what it would upgrade or remove")
        }
        None => Check::InPlace,
    })
}

fn apply(task: &Apt, pass: &Pass) -> Result<Change> {
    let step = pass.step;
    if let Some(command) = &task.command {
        let before = Status::read(step.machine)?;
        let program = apt::changing(command).args(&task.options);
        with_lists(task, step, |_| Ok(Some(program.clone())))?;
        let is_same = before == Status::read(step.machine)?;
        return Ok(if is_same { Change::Unchanged } else { Change::Changed });
    }
    match (&task.deb, task.state) {
        (Some(file), _) => install_deb(file, task, step),
        (None, PackageState::Absent) => remove(task, step),
        (None, _) => reach_versions(task, pass),
    }
}

/// Where the bundle has moved to another version of a package, that is reached in either direction
/// and through the bundle's own holds. A first boot does only what Ansible would.
fn reach_versions(task: &Apt, pass: &Pass) -> Result<Change> {
    let step = pass.step;
    let status = Status::read(step.machine)?;
    let mut has_moved = false;
    for wanted in task.names.iter().map(|name| Wanted::parse(name)) {
        let before = status.present(wanted.name).map(|package| package.version.as_str());
        let Some(version) =
            wanted.named_version().filter(|_| !before.is_some_and(|it| wanted.accepts(it)))
        else {
            continue;
        };
        let is_heir =
            step.claims.borrow().has_inherited(step.turn, Setting::PackageVersion, wanted.name);
        has_moved |= before.is_some() && (is_heir || step.claims.borrow().rules.is_live);
        pass.enter_setting((Setting::PackageVersion, wanted.name), before, version)?;
    }
    if !has_moved {
        return install(task, step, Ok);
    }
    let mut task = task.clone();
    task.options.push(apt::ALLOW_DOWNGRADES.to_owned());
    let with_companions = |targets| lockstep::with_companions(step, targets);
    holds::without_own(step, || install(&task, step, with_companions))
}

fn request_refresh(task: &Apt, must_succeed: bool, step: &StepContext) -> Result<()> {
    task.refresh_after.map_or(Ok(()), |seconds| refresh::request(step, seconds, must_succeed))
}

fn wants_newest(task: &Apt) -> bool {
    task.state == PackageState::Latest && !task.names.is_empty()
}

/// The names that are not installed in a version that the task accepts.
fn missing(task: &Apt, step: &StepContext) -> Result<Vec<String>> {
    let (status, mut missing) = (Status::read(step.machine)?, Vec::new());
    for name in expand(task, &status, step)? {
        if !Wanted::parse(&name).is_present(task, &status, step)? {
            missing.push(name);
        }
    }
    Ok(missing)
}

/// `complete` may add to the packages that apt is asked for.
fn install(
    task: &Apt,
    step: &StepContext,
    complete: impl Fn(Vec<String>) -> Result<Vec<String>>,
) -> Result<Change> {
    let mut change = Change::Unchanged;
    // A wildcard that fits nothing now may fit something in fresh lists.
    if wants_newest(task) || !missing(task, step).is_ok_and(|missing| missing.is_empty()) {
        change = with_lists(task, step, |is_repairing| {
            let (status, mut targets) = (Status::read(step.machine)?, Vec::new());
            let names = match wants_newest(task) {
                true => expand(task, &status, step)?,
                false => missing(task, step)?,
            };
            for name in names {
                targets.extend(Wanted::parse(&name).target(task, &status, step)?);
            }
            let targets = complete(targets)?;
            let install = apt::changing("install").args(&task.options);
            let install = install.args(is_repairing.then_some("--fix-broken")).arg("--");
            Ok((!targets.is_empty()).then(|| install.args(targets)))
        })?;
    }
    let automatic = marked_automatic(task, step)?;
    if !automatic.is_empty() {
        let mark = apt::unattended("apt-mark").args(["manual", "--"]).args(automatic);
        step.supervisor.run_checked(&mark.captured())?;
    }
    Ok(change)
}

/// As Ansible does, this has apt install what the package needs and dpkg install the package.
fn install_deb(file: &InputFile, task: &Apt, step: &StepContext) -> Result<Change> {
    if deb::is_installed(file, step)? == Some(true) {
        return Ok(Change::Unchanged);
    }
    let deb = deb::Deb::open(file, step)?;
    let status = Status::read(step.machine)?;
    if deb.is_in(&status) {
        return Ok(Change::Unchanged);
    }
    let may_go_down = has_option(task, apt::ALLOW_DOWNGRADES) || step.claims.borrow().rules.is_live;
    if deb.needs_packages(&status, may_go_down)? {
        with_lists(task, step, |_| {
            let needed = deb.choose_dependencies(&*Status::read(step.machine)?, step)?;
            let install = apt::changing("install").args(&task.options).arg("--");
            Ok((!needed.is_empty()).then(|| install.args(needed)))
        })?;
    }
    run_in_turn(&apt::dpkg().arg("--install").arg(&deb.file.path), step)
}

/// Makes the lists ready, and runs the program that `choose` then gives. `choose` is told whether
/// dpkg had been cut off, which also counts as a change, since the repair may have done the work.
fn with_lists(
    task: &Apt,
    step: &StepContext,
    choose: impl Fn(bool) -> Result<Option<Program>>,
) -> Result<Change> {
    let mut change = Change::Unchanged;
    request_refresh(task, true, step)?;
    retry(step, |is_retry| {
        let is_repairing = apt::take_turn(step)?;
        let failed_refresh = refresh::before_installing(step, is_retry)?;
        let program = match (choose(is_repairing), &failed_refresh) {
            (Err(error), Some(failed)) => {
                let explain = |it: FailedAttempt| FailedAttempt {
                    reason: format!("{error:#}; {}", it.reason),
                    ..it
                };
                return Ok(refresh::failure(failed).map(explain));
            }
            (program, _) => program?,
        };
        if is_repairing || program.is_some() {
            change = Change::Changed;
        }
        let Some(program) = program else { return Ok(None) };
        Ok(apt::failure(&step.supervisor.run(&program)?, failed_refresh.as_ref()))
    })?;
    Ok(change)
}

/// Ansible marks every package that it is given as wanted for its own sake.
fn marked_automatic(task: &Apt, step: &StepContext) -> Result<Vec<String>> {
    let status = Status::read(step.machine)?;
    let names = expand(task, &status, step)?;
    let names: Vec<_> = names.iter().map(|name| Wanted::parse(name).name).collect();
    let marks = disk::read_text(step.machine.path(AUTOMATIC_MARKS)).unwrap_or_default();
    let architecture = format!("\nArchitecture: {}\n", step.machine.arch);
    let automatic = marks.split("\n\n").filter_map(|mark| {
        let name =
            mark.lines().next()?.strip_prefix("Package: ").filter(|it| names.contains(it))?;
        (mark.contains(&architecture) && mark.contains("Auto-Installed: 1")).then_some(name)
    });
    Ok(automatic.filter(|name| status.installed(name).is_some()).map(str::to_owned).collect())
}

fn to_remove(task: &Apt, step: &StepContext) -> Result<Vec<String>> {
    let status = Status::read(step.machine)?;
    let has_files = |name: &str| {
        let lists = [format!("{name}.list"), format!("{name}:{}.list", step.machine.arch)];
        let folder = step.machine.path("/var/lib/dpkg/info");
        lists.iter().any(|list| folder.join(list).metadata().is_ok_and(|file| file.len() > 0))
    };
    let is_there = |wanted: &Wanted| {
        let mut packages = status.all_present().filter(|package| package.name == wanted.name);
        packages.any(|package| wanted.accepts(&package.version))
            || has_option(task, "--purge") && has_files(wanted.name)
    };
    let names = expand(task, &status, step)?;
    let wanted = names.iter().map(|name| Wanted::parse(name));
    Ok(wanted.filter(is_there).map(|it| it.name.to_owned()).collect())
}

fn remove(task: &Apt, step: &StepContext) -> Result<Change> {
    let names = to_remove(task, step)?;
    if names.is_empty() {
        return Ok(Change::Unchanged);
    }
    let program = apt::changing("remove").args(&task.options).arg("--").args(names);
    let run = || run_in_turn(&program, step);
    if step.claims.borrow().rules.is_live { holds::without_own(step, run) } else { run() }
}

fn run_in_turn(program: &Program, step: &StepContext) -> Result<Change> {
    retry(step, |_| {
        apt::take_turn(step)?;
        Ok(apt::failure(&step.supervisor.run(program)?, None))
    })?;
    Ok(Change::Changed)
}
