//! Which files are known to hold which bytes, so that an unchanged file is not read again.
//!
//! The kernel gives a file a new time of change at every write, and no call can set that time. So a
//! file still holds what it was found to hold while its inode and that time are the same.

use std::fs;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::{Blob, Hasher};
use foldhash::HashMap;
use nix::sys::stat::FileStat;
use nix::sys::statfs::{self, FsType, fstatfs};
use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_gettime};

/// Some filesystems count in whole seconds, and a write that has begun may still be under way.
const SETTLED_AFTER: Duration = Duration::from_secs(2);
/// The kernel stamps files from a clock that moves in steps of this size at most.
const CLOCK_STEP: Duration = Duration::from_millis(10);
/// Their times come from this machine's kernel. Those of NFS, Lustre and FUSE do not.
const LOCAL_FILESYSTEMS: [FsType; 4] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
];

/// Stands for a file's inode, size and times, together with the digest of its bytes.
type Fact = [u8; 16];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// An earlier run found it, and this one has not asked for it.
    Recalled,
    Confirmed,
    New,
    /// It counts only in this process.
    Passing,
}

fn facts() -> MutexGuard<'static, HashMap<Fact, Standing>> {
    static FACTS: LazyLock<Mutex<HashMap<Fact, Standing>>> = LazyLock::new(Mutex::default);
    FACTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes in what [`store`] has written. A damaged record only matches no file.
pub fn recall(record: &Path) {
    let bytes = fs::read(record).unwrap_or_default();
    let (recalled, _) = bytes.as_chunks();
    let mut facts = facts();
    facts.reserve(recalled.len());
    for fact in recalled {
        facts.entry(*fact).or_insert(Standing::Recalled);
    }
}

/// Writes nothing if nothing is new, or if the record's folder is gone. What this run had no use
/// for goes once it is most of the record.
pub fn store(record: &Path) -> Result<()> {
    let facts = facts();
    let count = |wanted| facts.values().filter(|standing| **standing == wanted).count();
    if count(Standing::New) == 0 || !record.parent().is_some_and(Path::is_dir) {
        return Ok(());
    }
    let keeps_unused = count(Standing::Recalled) < facts.len() / 2;
    let kept = facts.iter().filter(|(_, standing)| match standing {
        Standing::Recalled => keeps_unused,
        Standing::Confirmed | Standing::New => true,
        Standing::Passing => false,
    });
    let bytes = Vec::from_iter(kept.flat_map(|(fact, _)| *fact));
    drop(facts);
    super::write_bytes(record, &bytes, &super::with_mode(0o600)).map(drop)
}

pub(super) fn holds(status: &FileStat, blob: &Blob) -> bool {
    let mut facts = facts();
    let Some(standing) = facts.get_mut(&fact(status, blob)) else { return false };
    if *standing == Standing::Recalled {
        *standing = Standing::Confirmed;
    }
    true
}

/// Whether the file last changed so long ago that its next change will get another time.
pub(super) fn is_settled(status: &FileStat) -> bool {
    is_older_than(status, SETTLED_AFTER)
}

/// `status` was settled before the file was read.
pub(super) fn note_read(file: impl AsFd, status: &FileStat, blob: &Blob) {
    let standing = if keeps_times_of_change(file) { Standing::New } else { Standing::Passing };
    facts().insert(fact(status, blob), standing);
}

/// Call this between the last write and [`note_written`].
pub(crate) fn wait_for_the_clock() {
    thread::sleep(CLOCK_STEP);
}

/// For a file that nobody else can reach yet, where [`keeps_times_of_change`] holds.
pub(super) fn note_written(status: &FileStat, blob: &Blob) {
    let counts_nanoseconds = status.st_ctime_nsec != 0;
    if is_older_than(status, if counts_nanoseconds { Duration::ZERO } else { SETTLED_AFTER }) {
        facts().insert(fact(status, blob), Standing::New);
    }
}

pub(super) fn keeps_times_of_change(file: impl AsFd) -> bool {
    fstatfs(file).is_ok_and(|found| LOCAL_FILESYSTEMS.contains(&found.filesystem_type()))
}

fn is_older_than(status: &FileStat, age: Duration) -> bool {
    let changed = TimeSpec::new(status.st_ctime, status.st_ctime_nsec);
    clock_gettime(ClockId::CLOCK_REALTIME_COARSE).is_ok_and(|now| changed < now - age.into())
}

/// It leaves out the device, whose number can change at a reboot.
fn fact(status: &FileStat, blob: &Blob) -> Fact {
    let FileStat { st_size, st_ctime, st_ctime_nsec, st_mtime, st_mtime_nsec, .. } = *status;
    let mut hasher = Hasher::default();
    hasher.update(blob.sha256.as_bytes());
    hasher.update(&status.st_ino.to_le_bytes());
    for number in [st_size, st_ctime, st_ctime_nsec, st_mtime, st_mtime_nsec] {
        hasher.update(&number.to_le_bytes());
    }
    *hasher.finish().as_bytes().first_chunk().expect("a digest is longer than a fact")
}
