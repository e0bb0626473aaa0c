//! Puts this program on the PATH.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::{Attributes, Mode};
use bootpack_runners::disk;

use crate::paths;

const OWN: &str = "/proc/self/exe";
/// No stub keeps trying for this long without writing to its download.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub fn install_command() -> Result<()> {
    let identity = |path| fs::metadata(path).map(|status| (status.dev(), status.ino())).ok();
    if identity(OWN) == identity(paths::COMMAND) {
        return Ok(());
    }
    // A link would share the SELinux label of /var/lib, which systemd may not execute.
    if !Path::new("/sys/fs/selinux/enforce").exists() && link().is_ok() {
        return Ok(());
    }
    let executable = Attributes { mode: Some(Mode::new(0o755)), ..Attributes::default() };
    let bytes = fs::read(OWN).context("cannot read this program")?;
    disk::write_bytes(Path::new(paths::COMMAND), &bytes, &executable).map(drop)
}

fn link() -> std::io::Result<()> {
    let draft = Path::new(paths::COMMAND).with_file_name(".bootpack-vm.new");
    let _ = fs::remove_file(&draft);
    fs::hard_link(std::env::current_exe()?, &draft)?;
    fs::rename(draft, paths::COMMAND)
}

/// For the units that run it at the next boot, before any stub can repair it.
pub fn make_command_durable() -> Result<()> {
    let mut file_and_folder = Path::new(paths::COMMAND).ancestors().take(2);
    (file_and_folder.try_for_each(|path| File::open(path)?.sync_all()))
        .with_context(|| format!("cannot sync {}", paths::COMMAND))
}

pub fn remove_abandoned_downloads() {
    for path in paths::entries(paths::BINARIES) {
        let is_part =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".part."));
        let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_part && age().is_some_and(|age| age > ABANDONED_AFTER) {
            let _ = fs::remove_file(path);
        }
    }
}
