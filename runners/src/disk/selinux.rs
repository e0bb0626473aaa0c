//! Giving new files the SELinux label that the policy has for their path.
//!
//! The kernel labels a new file after its folder. That is wrong wherever the policy has a rule for
//! the name, such as `.ssh`, and a service is then denied the file.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;

use crate::{PROGRAM_FOLDERS, Program, Supervisor, Unsupervised};

const LABEL_ATTRIBUTE: &str = "security.selinux";
/// The policy gives these what they inherit anyway, and every boot writes here.
const OWN_FOLDERS: [&str; 2] = ["/run/bootpack", "/var/lib/bootpack"];

/// `None` on a machine without SELinux, or without its tools.
static MATCHPATHCON: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let mut places = PROGRAM_FOLDERS.iter().map(|folder| Path::new(folder).join("matchpathcon"));
    is_enabled().then(|| places.find(|path| path.is_file()))?
});

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileType {
    File,
    Folder,
    Link,
}

pub fn is_enabled() -> bool {
    Path::new("/sys/fs/selinux/enforce").exists()
}

/// Labels a folder that exists already, such as the root of a new filesystem.
pub fn restore_label(folder: &Path) -> Result<()> {
    if MATCHPATHCON.is_some() {
        let real =
            folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
        label(FileType::Folder, &[(real.clone(), real)])?;
    }
    Ok(())
}

/// Labels entries of an open folder. Each pair has an entry's name now, and its final name.
pub(super) fn label_entries(
    folder: BorrowedFd,
    kind: FileType,
    names: &[(&Path, &Path)],
) -> Result<()> {
    if MATCHPATHCON.is_none() || names.is_empty() {
        return Ok(());
    }
    let held = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let real = fs::read_link(&held)?;
    if OWN_FOLDERS.iter().any(|own| real.starts_with(own)) {
        return Ok(());
    }
    let paths: Vec<_> = names.iter().map(|(now, last)| (held.join(now), real.join(last))).collect();
    label(kind, &paths)
}

fn label(kind: FileType, paths: &[(PathBuf, PathBuf)]) -> Result<()> {
    let Some(program) = MATCHPATHCON.as_ref() else { return Ok(()) };
    let kind = match kind {
        FileType::File => "file",
        FileType::Folder => "dir",
        FileType::Link => "lnk_file",
    };
    let ask =
        Program::new(program).args(["-n", "-m", kind]).args(paths.iter().map(|(_, last)| last));
    // Its status is not 0 when the policy has no rule for one of the paths.
    let answer = Unsupervised.run(&ask.captured())?;
    let labels = answer.stdout_text();
    ensure!(
        labels.lines().count() == paths.len(),
        "cannot learn its SELinux label: {}",
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    for ((now, _), label) in
        paths.iter().zip(labels.lines()).filter(|(_, label)| !label.contains("<<none>>"))
    {
        match xattr::set(now, LABEL_ATTRIBUTE, format!("{label}\0").as_bytes()) {
            // NFS and its like have one label for the whole mount.
            Err(error) if error.raw_os_error() == Some(Errno::EOPNOTSUPP as i32) => {}
            result => {
                result.with_context(|| format!("cannot give it the SELinux label {label}"))?
            }
        }
    }
    Ok(())
}
