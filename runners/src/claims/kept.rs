//! Copies of what steps have replaced or removed, in a folder that only root can enter.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use crate::disk::{self, Rights};
use crate::{Program, Supervisor, Unsupervised};

/// Call this just before `file` loses its name. A second name for it is a whole copy at no cost.
pub fn copy_file(file: &File, to: &Path) -> Result<()> {
    let status = file.metadata()?;
    let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = || linkat(AT_FDCWD, opened.as_str(), AT_FDCWD, to, AtFlags::AT_SYMLINK_FOLLOW);
    // Through another name, someone could go on changing the file.
    if status.nlink() == 1 && link().is_ok() {
        return Ok(File::open(to.parent().unwrap_or(to))?.sync_all()?);
    }
    disk::write_copy(to, file, Rights::of(&status))
}

/// Call this just before `from` is removed. Where it can, it gives each file a second name.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let copy = |options: &[&str]| {
        let cp =
            Program::new("cp").args(["--archive", "--one-file-system", "--no-target-directory"]);
        let copied =
            Unsupervised.run_checked(&cp.args(options).arg("--").args([from, to]).captured());
        copied.inspect_err(|_| _ = disk::remove_tree(to))
    };
    copy(&["--link"]).or_else(|_| copy(&[]))?;
    Ok(nix::unistd::syncfs(File::open(to)?)?)
}
