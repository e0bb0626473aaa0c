//! Answers a [`Probe`], with no process started where a file can tell.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use bootpack_bundle::{Probe, locked};

use crate::process::program::UTF8_LOCALE;
use crate::system::{local_ssd, packages};
use crate::{Program, StepContext};

/// Several steps may ask after one program, and Ansible takes half a second to answer.
static SUCCEEDED: Mutex<BTreeSet<Vec<String>>> = Mutex::new(BTreeSet::new());

pub fn holds(step: &StepContext, probe: &Probe) -> Result<bool> {
    let any_is = |answer: bool, parts: &[Probe]| {
        for part in parts {
            if holds(step, part)? == answer {
                return Ok(true);
            }
        }
        anyhow::Ok(false)
    };
    Ok(match probe {
        Probe::Exists(path) => Path::new(path).exists(),
        Probe::Program(name) => step.machine.find_program(name).is_some(),
        Probe::Installed(name) => packages::is_installed(step, name)?,
        Probe::Os(base) => base.matches(step.machine.os_id(), step.machine.os_version()),
        Probe::LocalSsd => local_ssd::count_local_ssds(step.supervisor)? > 0,
        Probe::Succeeds(argv) => succeeds(step, argv)?,
        Probe::Not(probe) => !holds(step, probe)?,
        Probe::All(parts) => !any_is(false, parts)?,
        Probe::Any(parts) => any_is(true, parts)?,
    })
}

fn succeeds(step: &StepContext, argv: &[String]) -> Result<bool> {
    let Some(path) = argv.first().and_then(|name| step.machine.find_program(name)) else {
        return Ok(false);
    };
    // Through env, a program whose interpreter is gone is a failed status and not an error.
    let program =
        Program::new("env").arg(path).args(&argv[1..]).env("LC_ALL", UTF8_LOCALE).captured();
    let mut known = locked(&SUCCEEDED);
    if !known.contains(argv) && step.supervisor.run(&program)?.succeeded() {
        known.insert(argv.to_vec());
    }
    Ok(known.contains(argv))
}
