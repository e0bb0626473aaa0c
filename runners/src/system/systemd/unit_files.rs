//! Whether systemd has to read its unit files again, which takes longer than most whole boots of a bundle.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::{Machine, disk};

/// systemd makes this folder anew each time that it loads its units.
const GENERATED: &str = "/run/systemd/generator";
/// What systemd and the usual generators make units from.
const INPUTS: [&str; 13] = [
    "/etc/systemd",
    "/run/systemd/system",
    "/run/systemd/system-generators",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
    "/lib/systemd",
    "/etc/fstab",
    "/etc/crypttab",
    "/etc/init.d",
    "/etc/rc.local",
    "/etc/rc.d",
    "/etc/netplan",
    "/etc/containers",
];
/// The clock that stamps files runs behind the exact one by less than this.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub fn may_have_changed(machine: &Machine) -> bool {
    let loaded_at = machine.path(GENERATED).metadata().and_then(|folder| folder.modified());
    // If the clock has been set back, a file of this run can seem older than the last load.
    let Some(loaded_at) = loaded_at.ok().filter(|time| *time < SystemTime::now()) else {
        return true;
    };
    let since = loaded_at.min(machine.detected_at) - CLOCK_TICK;
    let has_own_lib = !machine.path("/lib").is_symlink();
    let inputs = INPUTS.iter().filter(|path| has_own_lib || !path.starts_with("/lib/"));
    inputs.into_iter().any(|path| changed_since(&machine.path(path), since))
}

fn changed_since(path: &Path, since: SystemTime) -> bool {
    let is_newer = |file: &std::fs::Metadata| {
        SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
            >= since
    };
    path.symlink_metadata().is_ok_and(|file| {
        is_newer(&file)
            || file.is_symlink() && path.metadata().is_ok_and(|it| it.is_file() && is_newer(&it))
            || file.is_dir() && disk::entries(path).any(|entry| changed_since(&entry, since))
    })
}
