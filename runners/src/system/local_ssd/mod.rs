//! The local SSDs as one mounted RAID 0 array: reuse it, build it on blank disks, or refuse.
//!
//! This is the only code that can destroy data. It works in rounds: [`probe`] looks, [`decide`]
//! picks one operation from what was seen, and [`act`] carries it out. So every write follows a
//! fresh look, and a run that was cut off needs no special path. A probe that fails ends the run.

mod act;
mod contents;
mod decide;
mod device;
mod discover;
mod earlier_use;
mod mountpoint;
mod probe;
mod superblock;
mod unfinished;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Attributes, LocalSsd, Mode, bail_with};

use crate::codes::LOCAL_SSD_FAILED;
use crate::disk::selinux;
use crate::{Change, Supervisor, disk};
use decide::Operation;
use probe::{Found, OnArray, OnDisk};

const LOCK_FILE: &str = "/run/bootpack-local-ssd.lock";
/// Three operations lead from blank disks to a mount. The other rounds are for retries: udev, or a
/// line in fstab, may hold a device for a moment or carry out the same operation first.
const ROUNDS: usize = 7;

/// How far to go. Each goal has a unit of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Formatted,
    Mounted,
}

pub fn count_local_ssds(supervisor: &dyn Supervisor) -> Result<usize> {
    discover::wait_for_udev(supervisor)?;
    Ok(discover::local_ssds()?.len())
}

/// Whether [`set_up`] would have nothing to do. It starts no program and writes nothing.
pub(crate) fn is_set_up(wanted: &LocalSsd) -> bool {
    let mode = fs::metadata(wanted.mountpoint.as_str()).map(|folder| Mode::new(folder.mode()));
    mode.is_ok_and(|mode| mode == wanted.permissions)
        && probe::is_in_place(wanted)
        && !unfinished::any()
        && !lacks_label(Path::new(wanted.mountpoint.as_str()))
}

/// What the units run: the settings are those that the latest bundle left.
pub fn restore(supervisor: &dyn Supervisor, goal: Goal) -> Result<()> {
    let path = LocalSsd::SETTINGS_FILE;
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    let wanted = read().with_context(|| format!("cannot read {path}"))?;
    if set_up(supervisor, &wanted, goal)?.is_none() {
        supervisor.log("This machine has no local SSD.");
    }
    Ok(())
}

/// `None` on a machine without local SSDs.
pub(crate) fn set_up(
    supervisor: &dyn Supervisor,
    wanted: &LocalSsd,
    goal: Goal,
) -> Result<Option<Change>> {
    let _lock = lock(supervisor)?;
    let mut change = Change::Unchanged;
    if !probe::is_in_place(wanted) {
        match run_rounds(supervisor, wanted, goal)? {
            Some(made) => change = made,
            None => return Ok(None),
        }
    }
    unfinished::clear()?;
    if goal == Goal::Mounted {
        let root = Path::new(wanted.mountpoint.as_str());
        // A label that is there stays, since an administrator may have chosen it.
        if lacks_label(root) {
            selinux::restore_label(root)
                .with_code(LOCAL_SSD_FAILED, || format!("cannot label {}", wanted.mountpoint))?;
        }
        let attributes = Attributes { mode: Some(wanted.permissions), ..Attributes::default() };
        change |= disk::create_folder(root, &attributes)?;
    }
    Ok(Some(change))
}

fn run_rounds(
    supervisor: &dyn Supervisor,
    wanted: &LocalSsd,
    goal: Goal,
) -> Result<Option<Change>> {
    let mut change = Change::Unchanged;
    let mut failure = anyhow!("something else keeps changing the array");
    for _ in 0..ROUNDS {
        let found = probe::probe(supervisor, wanted).with_code(
            LOCAL_SSD_FAILED,
            || "cannot tell what the local SSDs hold, so they are left as they are",
        )?;
        if let Err(error) = record_use(&found) {
            supervisor.log(&format!("warning: cannot record that the disks are in use: {error:#}"));
        }
        let outcome = match decide::decide(&found, &wanted.fs_type) {
            Err(refusal) => {
                bail_with!(refusal.code(), "not setting up {}: {refusal}", wanted.mountpoint)
            }
            Ok(Operation::NoDisks) => return Ok(None),
            Ok(Operation::Done) => return Ok(Some(change)),
            Ok(Operation::Mount(_)) if goal == Goal::Formatted => return Ok(Some(change)),
            Ok(Operation::Create) => act::create(supervisor, &found.disks),
            Ok(Operation::Assemble(members)) => act::assemble(supervisor, &members),
            Ok(Operation::Format(array)) => act::format(supervisor, array, &wanted.fs_type),
            Ok(Operation::Mount(array)) => act::mount(supervisor, array, wanted),
        };
        change = Change::Changed;
        if let Err(error) = outcome {
            supervisor.sleep(Duration::from_secs(1))?;
            supervisor.log(&format!("{error:#}"));
            failure = error;
        }
    }
    Err(failure).with_code(LOCAL_SSD_FAILED, || format!("cannot set up {}", wanted.mountpoint))
}

/// Keeps what later probes could no longer see: that a disk or the array is in use.
fn record_use(found: &Found) -> Result<()> {
    if found.array.as_ref().is_some_and(|array| matches!(array.holds, OnArray::Other(_))) {
        unfinished::clear()?;
    }
    for disk in found.disks.iter().filter(|disk| disk.holds != OnDisk::Noise) {
        earlier_use::record_for_this_boot(&disk.device)?;
        if matches!(disk.holds, OnDisk::NoiseAfterUse | OnDisk::Other(_)) {
            earlier_use::record_until_blanked(&disk.device)?;
        }
    }
    Ok(())
}

/// mkfs gives the root folder no SELinux label, and the kernel then shows it as `unlabeled_t`.
fn lacks_label(folder: &Path) -> bool {
    let is_unlabeled = |label: Vec<u8>| String::from_utf8_lossy(&label).contains(":unlabeled_t");
    selinux::is_enabled()
        && xattr::get(folder, "security.selinux").is_ok_and(|label| label.is_none_or(is_unlabeled))
}

/// The step and the two units can start at once.
fn lock(supervisor: &dyn Supervisor) -> Result<File> {
    let open = File::options().create(true).append(true).mode(0o600).open(LOCK_FILE);
    let file = open.with_context(|| format!("cannot open {LOCK_FILE}"))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => supervisor.sleep(Duration::from_millis(50))?,
            Err(TryLockError::Error(error)) => bail!("cannot lock {LOCK_FILE}: {error}"),
        }
    }
}
