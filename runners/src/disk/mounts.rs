//! What is mounted where.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use procfs_core::FromBufRead;
use procfs_core::process::{MountInfo, MountInfos};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub fs_type: String,
    /// False for a bind mount of one folder of the filesystem.
    pub whole: bool,
    pub is_read_only: bool,
}

/// In the order in which they were mounted.
pub fn table() -> Result<Vec<Mount>> {
    let read = || parse(&String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?));
    read().context("cannot list the mounts")
}

pub(crate) fn parse(mountinfo: &str) -> Result<Vec<Mount>> {
    let mount = |info: MountInfo| Mount {
        source: unescape(info.mount_source.as_deref().unwrap_or("none")),
        target: unescape(&info.mount_point.to_string_lossy()),
        fs_type: info.fs_type,
        whole: info.root == "/",
        is_read_only: info.mount_options.contains_key("ro"),
    };
    Ok(MountInfos::from_buf_read(mountinfo.as_bytes())?.into_iter().map(mount).collect())
}

/// procfs-core leaves in the kernel's octal escapes for the characters that separate its fields.
fn unescape(field: &str) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    escapes.iter().fold(field.to_owned(), |text, (code, plain)| text.replace(code, plain)).into()
}
