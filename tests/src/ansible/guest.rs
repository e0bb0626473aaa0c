//! Gives an nspawn guest the real Ansible, and the packages that `tests/setup/task-packages.sh` builds.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use super::Release;
use crate::rig::Container;
use crate::{Finished, tools};

/// Where a [`crate::Mirror`] serves the packages and their keys.
pub const URL: &str = "http://127.0.0.2:8000/packages/tasks";

/// The same files on this machine. `None` if they are not built, and then the test should return.
#[track_caller]
pub fn packages() -> Option<PathBuf> {
    tools::cached("packages/tasks/stamp").map(|stamp| stamp.with_file_name(""))
}

/// Installs `ansible-playbook`, and the Python library that its apt modules need, in a guest that
/// is off.
#[track_caller]
pub fn install_ansible(guest: &Container, release: Release) -> Option<()> {
    let folder = release.folder()?;
    let library = tools::cached("packages/python_apt/root")?;
    guest.share(&folder);
    symlink(folder.join("bin/ansible-playbook"), guest.path("/usr/local/bin/ansible-playbook"))
        .unwrap();
    Finished::of(Command::new("cp").arg("-a").arg(library.join("usr")).arg(guest.path("/")))
        .success();
    Some(())
}

/// Makes the suite `main` the only source of the guest's apt. Its lists are not fetched yet.
#[track_caller]
pub fn list_main_suite(guest: &Container) -> Option<()> {
    guest.write("/etc/apt/trusted.gpg.d/main.gpg", fs::read(packages()?.join("main.gpg")).unwrap());
    guest.write("/etc/apt/sources.list", format!("deb {URL}/apt/main ./\n"));
    Some(())
}
