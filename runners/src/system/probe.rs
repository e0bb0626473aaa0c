//! Answers a [`Probe`], with no process started where a file can tell.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use bootpack_bundle::Probe;
use nix::unistd::{AccessFlags, access};

use super::packages;
use crate::{Host, Program, local_ssd};

/// On every step's `PATH`, whatever our own lacks.
const PROGRAM_FOLDERS: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// Several steps may ask after one program, and Ansible takes half a second to answer.
static SUCCEEDED: Mutex<BTreeSet<Vec<String>>> = Mutex::new(BTreeSet::new());

pub fn holds(host: &dyn Host, probe: &Probe) -> Result<bool> {
    let any_is = |answer: bool, parts: &[Probe]| {
        for part in parts {
            if holds(host, part)? == answer {
                return Ok(true);
            }
        }
        anyhow::Ok(false)
    };
    Ok(match probe {
        Probe::Exists(path) => Path::new(path).exists(),
        Probe::Program(name) => find_program(name).is_some(),
        Probe::Installed(name) => packages::is_installed(host, name)?,
        Probe::Os(base) => base.matches(host.machine().os_id(), host.machine().os_version()),
        Probe::LocalSsd => local_ssd::count_local_ssds(host)? > 0,
        Probe::Succeeds(argv) => succeeds(host, argv)?,
        Probe::Not(probe) => !holds(host, probe)?,
        Probe::All(parts) => !any_is(false, parts)?,
        Probe::Any(parts) => any_is(true, parts)?,
    })
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    let given = env::var_os("PATH").unwrap_or_default();
    let given = env::split_paths(&given).filter(|folder| folder.is_absolute());
    given.chain(PROGRAM_FOLDERS.map(PathBuf::from)).map(|folder| folder.join(name)).find(is_program)
}

fn succeeds(host: &dyn Host, argv: &[String]) -> Result<bool> {
    let Some(path) = argv.first().and_then(|name| find_program(name)) else { return Ok(false) };
    // Through env, a program whose interpreter is gone is a failed status and not an error.
    let program = Program::new("env").arg(path).args(&argv[1..]).captured();
    let mut known = SUCCEEDED.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains(argv) && host.run(&program)?.succeeded() {
        known.insert(argv.to_vec());
    }
    Ok(known.contains(argv))
}
