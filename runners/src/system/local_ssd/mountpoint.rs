//! What is mounted at, or below, the wanted mountpoint.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::disk::mounts::{self, Mount};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mountpoint {
    Free,
    Holds(Mount),
    /// A mount here would hide this one.
    Above(Mount),
}

impl Mountpoint {
    pub fn probe(path: &str) -> Result<Self> {
        Ok(Self::find(&mounts::table()?, &fs::canonicalize(path).unwrap_or_else(|_| path.into())))
    }

    fn find(table: &[Mount], path: &Path) -> Self {
        let mounts = || table.iter().rev().cloned();
        let here = mounts().find(|mount| mount.target == path).map(Self::Holds);
        here.or_else(|| mounts().find(|mount| mount.target.starts_with(path)).map(Self::Above))
            .unwrap_or(Self::Free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_mount_at_a_path_or_one_below_it_is_found() {
        let table = r"20 1 259:0 / / rw shared:1 - ext4 /dev/root rw
31 20 0:40 / /mnt/my\040ssd rw - tmpfs tmpfs rw
32 31 9:127 / /mnt/my\040ssd rw shared:5 master:1 - xfs /dev/md127 rw
33 20 9:127 /sub /scratch rw - xfs /dev/md127 rw
";
        let array = |target: &str, whole| Mount {
            source: "/dev/md127".into(),
            target: target.into(),
            fs_type: "xfs".into(),
            whole,
            is_read_only: false,
        };
        for (path, expected) in [
            ("/mnt/my ssd", Mountpoint::Holds(array("/mnt/my ssd", true))),
            ("/scratch", Mountpoint::Holds(array("/scratch", false))),
            ("/mnt", Mountpoint::Above(array("/mnt/my ssd", true))),
            ("/mnt/my", Mountpoint::Free),
            ("/scratch/deeper", Mountpoint::Free),
        ] {
            assert_eq!(
                Mountpoint::find(&mounts::parse(table).unwrap(), Path::new(path)),
                expected,
                "{path}"
            );
        }
    }
}
