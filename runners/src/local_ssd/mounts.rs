//! What is mounted where.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub fs_type: String,
    /// Not a bind mount of one of its folders.
    pub whole: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mountpoint {
    Free,
    Holds(Mount),
    /// A mount here would hide this one.
    Above(Mount),
}

impl Mountpoint {
    pub fn probe(path: &str) -> Result<Self> {
        let table = fs::read("/proc/self/mountinfo").context("cannot list the mounts")?;
        Ok(Self::find(&table, &fs::canonicalize(path).unwrap_or_else(|_| path.into())))
    }

    fn find(table: &[u8], path: &Path) -> Self {
        let mounts = || table.split(|&byte| byte == b'\n').rev().filter_map(parse);
        let here = mounts().find(|mount| mount.target == path).map(Self::Holds);
        here.or_else(|| mounts().find(|mount| mount.target.starts_with(path)).map(Self::Above))
            .unwrap_or(Self::Free)
    }
}

fn parse(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (root, target) = (fields.nth(3)?, fields.next()?);
    fields.find(|field| field == b"-")?;
    let (fs_type, source) = (String::from_utf8_lossy(fields.next()?).into(), fields.next()?);
    Some(Mount { source: unescape(source), target: unescape(target), fs_type, whole: root == b"/" })
}

/// The kernel writes blanks and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_mount_at_a_path_or_one_below_it_is_found() {
        let table = br"20 1 259:0 / / rw shared:1 - ext4 /dev/root rw
31 20 0:40 / /mnt/my\040ssd rw - tmpfs tmpfs rw
32 31 9:127 / /mnt/my\040ssd rw shared:5 master:1 - xfs /dev/md127 rw
33 20 9:127 /sub /scratch rw - xfs /dev/md127 rw
";
        let array = |target: &str, whole| Mount {
            source: "/dev/md127".into(),
            target: target.into(),
            fs_type: "xfs".into(),
            whole,
        };
        for (path, expected) in [
            ("/mnt/my ssd", Mountpoint::Holds(array("/mnt/my ssd", true))),
            ("/scratch", Mountpoint::Holds(array("/scratch", false))),
            ("/mnt", Mountpoint::Above(array("/mnt/my ssd", true))),
            ("/mnt/my", Mountpoint::Free),
            ("/scratch/deeper", Mountpoint::Free),
        ] {
            assert_eq!(Mountpoint::find(table, Path::new(path)), expected, "{path}");
        }
    }
}
