//! Gives files the times that their archive has, which `make` goes by.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::TreeIndex;
use nix::fcntl::AtFlags;
use nix::sys::stat::{UtimensatFlags, fstatat, futimens, utimensat};
use nix::sys::time::TimeSpec;

use super::descent::Descent;
use crate::disk::Folder;

pub(super) fn set_time(file: &File, time: (i64, u32)) -> io::Result<()> {
    Ok(futimens(file, &TimeSpec::UTIME_OMIT, &time_spec(time))?)
}

/// For the files that are in place below `top`, except those that `is_left_out` marks.
pub(crate) fn set_times(index: &TreeIndex, top: &Path, is_left_out: &[bool]) -> Result<()> {
    let files = index.tree.entries.iter().enumerate().filter_map(|(at, entry)| {
        let time = index.modified[at].filter(|_| is_left_out.get(at) != Some(&true))?;
        let (folder, name) = entry.path.rsplit_once('/').unwrap_or(("", &entry.path));
        Some((folder, name, time_spec(time)))
    });
    let mut descent = Descent::default();
    for neighbours in files.collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
        let path = top.join(neighbours[0].0);
        let folder =
            descent.find(&path).with_context(|| format!("cannot open {}", path.display()))?;
        for (_, name, time) in neighbours {
            set_time_in(folder, name, time)
                .with_context(|| format!("cannot set the time of {}", path.join(name).display()))?;
        }
    }
    Ok(())
}

fn set_time_in(folder: &Folder, name: &str, time: &TimeSpec) -> io::Result<()> {
    if fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_mtime != time.tv_sec() {
        utimensat(folder, name, &TimeSpec::UTIME_OMIT, time, UtimensatFlags::NoFollowSymlink)?;
    }
    Ok(())
}

fn time_spec((seconds, nanoseconds): (i64, u32)) -> TimeSpec {
    TimeSpec::new(seconds, nanoseconds.into())
}
