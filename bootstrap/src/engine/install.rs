//! Puts this program on the PATH, and tells it from other versions.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Blob, Digest};
use bootpack_runners::disk::{self, selinux};

use crate::{console, files, paths};

const OWN: &str = "/proc/self/exe";
/// Lets one bootpack-vm learn the version of another without running it.
const VERSION_MARK: &str =
    concat!("\0bootpack-vm has the version ", env!("CARGO_PKG_VERSION"), "\0");

/// Replaces any bootpack-vm but a newer one, which can read all that this one writes.
pub fn install_command() {
    for command in paths::COMMANDS {
        install(Path::new(command)).unwrap_or_else(|error| console::warn(format!("{error:#}")));
    }
}

/// For after a step that may have mounted over the command's folder. That may be read-only now.
pub fn install_command_if_missing() {
    let missing = paths::COMMANDS.into_iter().map(Path::new).filter(|command| !command.exists());
    missing.for_each(|command| _ = install(command));
}

fn install(command: &Path) -> Result<()> {
    let own = File::open(OWN).context("cannot read this program")?;
    if disk::is_at(&own, command) || fs::read(command).is_ok_and(|installed| is_newer(&installed)) {
        return Ok(());
    }
    // A link would share the SELinux label of /var/lib, which systemd may not execute.
    let link = |draft: &Path| fs::hard_link(std::env::current_exe()?, draft);
    if !selinux::is_enabled() && files::replace_with(command, link).is_ok() {
        return Ok(());
    }
    disk::write_bytes(
        command,
        &fs::read(OWN).context("cannot read this program")?,
        &disk::with_mode(0o755),
    )
    .map(drop)
}

/// Whether this program is of a later release than that one.
pub fn is_older(program: &Path) -> bool {
    version_of(&fs::read(program).unwrap_or_default()) < version_of(VERSION_MARK.as_bytes())
}

/// Whether this very program is the pinned one.
pub fn is_running(pinned: &Blob) -> bool {
    let Ok(own) = File::open(OWN) else { return false };
    // The installed command is usually a link to the file that the stub checked, which saves a hash.
    places_of(pinned).any(|path| disk::is_at(&own, &path))
        || fs::read(OWN).is_ok_and(|bytes| Digest::of(bytes) == pinned.sha256)
}

/// Where a stub looks for it.
pub fn places_of(pinned: &Blob) -> impl Iterator<Item = PathBuf> {
    paths::BINARIES.into_iter().map(|folder| Path::new(folder).join(pinned.sha256.to_string()))
}

fn is_newer(executable: &[u8]) -> bool {
    version_of(executable) > version_of(VERSION_MARK.as_bytes())
}

/// `None` for the first release, and for a file that is no bootpack-vm.
fn version_of(executable: &[u8]) -> Option<Vec<u64>> {
    // Without this, the optimiser could leave the mark out of the executable.
    let mark = std::hint::black_box(VERSION_MARK);
    let prefix = &mark.as_bytes()[..=mark.rfind(' ')?];
    let rest = &executable[memchr::memmem::find(executable, prefix)? + prefix.len()..];
    let version = str::from_utf8(rest.split(|&byte| byte == 0 || byte == b'-').next()?).ok()?;
    version.split('.').map(|number| number.parse().ok()).collect()
}

/// For the units that run it at the next boot, before any stub can repair it.
pub fn make_command_durable() -> Result<()> {
    let command = paths::COMMANDS[0];
    let mut file_and_folder = Path::new(command).ancestors().take(2);
    (file_and_folder.try_for_each(|path| File::open(path)?.sync_all()))
        .with_context(|| format!("cannot sync {command}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_higher_version_is_newer() {
        let own = env!("CARGO_PKG_VERSION");
        let with_version = |version| format!("\x7fELF{}more", VERSION_MARK.replace(own, version));
        let newer = ["0.0.9", own, "junk", "10.0.0", "10.0.0-beta"]
            .map(|it| is_newer(with_version(it).as_bytes()));
        assert_eq!(newer, [false, false, false, true, true]);
        assert!(!is_newer(b"\x7fELF of the first release"));
    }
}
