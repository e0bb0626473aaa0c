//! What the disks, the array and the mountpoint hold. Nothing here writes.

use anyhow::{Context, Result};
use bootpack_bundle::LocalSsd;

use super::contents::Contents;
use super::device::{BLOCK, Device};
use super::mountpoint::Mountpoint;
use super::superblock::Membership;
use super::unfinished::Work;
use super::{discover, earlier_use};
use crate::{Program, Supervisor};

const UNKNOWN_DATA: &str = "data of an unknown kind";

#[derive(Debug)]
pub struct Found {
    pub disks: Vec<Disk>,
    /// The running array that the first member belongs to.
    pub array: Option<Array>,
    pub mountpoint: Mountpoint,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Disk {
    pub device: Device,
    pub holds: OnDisk,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OnDisk {
    Zeros,
    /// Noise with no signature, no holder and no record of earlier use.
    Noise,
    /// Noise on a disk that has been in use since it was last blanked.
    NoiseAfterUse,
    Member {
        of: Membership,
        /// Of the part of the disk that holds the array's data.
        contents: Contents,
        /// bootpack began to create this very array, and never got as far as mounting it.
        creation_begun: bool,
    },
    /// Says what.
    Other(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Array {
    pub device: Device,
    pub uuid: u128,
    pub holds: OnArray,
    /// bootpack began to create this very array, and never got as far as mounting it.
    pub creation_begun: bool,
    /// bootpack began to format this very array, and never saw the format finished.
    pub format_begun: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OnArray {
    Zeros,
    /// Noise with no signature.
    Noise,
    /// Data with no signature, or a filesystem that says that its format is in progress.
    Unrecognised,
    Filesystem(String),
    Other(String),
}

/// Whether our array is mounted and is of the right type. This quick check is all that most runs
/// need. When in doubt it says no, and [`probe`] finds out.
pub fn is_in_place(wanted: &LocalSsd) -> bool {
    let look = || {
        let Mountpoint::Holds(mount) = Mountpoint::probe(wanted.mountpoint.as_str())? else {
            return Ok(false);
        };
        let (members, ssds) = (Device::at(&mount.source)?.members()?, discover::local_ssds()?);
        let Some(first) = members.first() else { return Ok(false) };
        anyhow::Ok(
            mount.whole
                && mount.fs_type == wanted.fs_type
                && members.iter().all(|member| ssds.contains(member))
                && Membership::read(&first.open()?)?.is_some(),
        )
    };
    look().unwrap_or(false)
}

pub fn probe(supervisor: &dyn Supervisor, wanted: &LocalSsd) -> Result<Found> {
    discover::wait_for_udev(supervisor)?;
    let mut disks = Vec::new();
    for device in discover::local_ssds()? {
        let holds = on_disk(supervisor, &device).with_context(|| format!("reading {device}"))?;
        disks.push(Disk { device, holds });
    }
    let array = running_array(supervisor, &disks)?;
    Ok(Found { disks, array, mountpoint: Mountpoint::probe(wanted.mountpoint.as_str())? })
}

fn on_disk(supervisor: &dyn Supervisor, device: &Device) -> Result<OnDisk> {
    let reader = device.open()?;
    match (Membership::read(&reader)?, device.holder()?) {
        (Some(of), holder) if holder.as_ref().is_none_or(Device::is_array) => {
            let contents = Contents::starting_at(&reader, of.data_offset)?;
            let creation_begun = Work::Creation.was_started(of.uuid);
            return Ok(OnDisk::Member { of, contents, creation_begun });
        }
        (_, Some(holder)) => return Ok(OnDisk::Other(format!("a part of {holder}"))),
        (_, None) => {}
    }
    Ok(match identify(supervisor, device, Contents::of_disk(&reader)?)? {
        OnArray::Zeros => OnDisk::Zeros,
        OnArray::Noise if earlier_use::is_recorded(device)? => OnDisk::NoiseAfterUse,
        OnArray::Noise => OnDisk::Noise,
        OnArray::Unrecognised => OnDisk::Other(UNKNOWN_DATA.to_owned()),
        OnArray::Filesystem(kind) => OnDisk::Other(format!("a filesystem ({kind})")),
        OnArray::Other(what) => OnDisk::Other(what),
    })
}

fn running_array(supervisor: &dyn Supervisor, disks: &[Disk]) -> Result<Option<Array>> {
    let first = disks.iter().find_map(|disk| match disk.holds {
        OnDisk::Member { of, .. } => Some((&disk.device, of.uuid)),
        _ => None,
    });
    let Some((member, uuid)) = first else { return Ok(None) };
    let Some(device) = member.holder()? else { return Ok(None) };
    if matches!(device.attribute("md/array_state")?.as_str(), "inactive" | "clear") {
        return Ok(None);
    }
    let holds = on_array(supervisor, &device).with_context(|| format!("reading {device}"))?;
    let (creation_begun, format_begun) =
        (Work::Creation.was_started(uuid), Work::Format.was_started(uuid));
    Ok(Some(Array { device, uuid, holds, creation_begun, format_begun }))
}

fn on_array(supervisor: &dyn Supervisor, device: &Device) -> Result<OnArray> {
    const XFS_IN_PROGRESS: usize = 126;

    if let Some(holder) = device.holder()? {
        return Ok(OnArray::Other(format!("a part of {holder}")));
    }
    let reader = device.open()?;
    let start = reader.read(0, BLOCK)?;
    if start.starts_with(b"XFSB") && start[XFS_IN_PROGRESS] != 0 {
        return Ok(OnArray::Unrecognised);
    }
    identify(supervisor, device, Contents::starting_at(&reader, 0)?)
}

/// Asks blkid what the device holds, unless that is only zeros.
fn identify(supervisor: &dyn Supervisor, device: &Device, contents: Contents) -> Result<OnArray> {
    const NOTHING_FOUND: i32 = 2;
    const SEVERAL_FOUND: i32 = 8;

    let without_signature = match contents {
        Contents::Zeros => return Ok(OnArray::Zeros),
        Contents::Noise => OnArray::Noise,
        Contents::Data => OnArray::Unrecognised,
    };
    let blkid = Program::new("blkid").args(["-p", "-o", "export"]).arg(device.path());
    let finished = supervisor.run(&blkid.captured())?;
    let report = match finished.status.code() {
        Some(NOTHING_FOUND) if finished.stderr.is_empty() => return Ok(without_signature),
        Some(SEVERAL_FOUND) => return Ok(OnArray::Other("several signatures".to_owned())),
        _ => finished.require_success("blkid")?.stdout_text(),
    };
    let value = |key| report.lines().find_map(|line| line.strip_prefix(key));
    Ok(match (value("TYPE="), value("USAGE="), value("PTTYPE=")) {
        // Atari's table has no magic number, so blkid now and then finds one in noise.
        (None, _, Some("atari")) if contents == Contents::Noise => without_signature,
        (_, _, Some(table)) => OnArray::Other(format!("a partition table ({table})")),
        (Some(kind), Some("filesystem"), _) => OnArray::Filesystem(kind.to_owned()),
        (Some(kind), ..) => OnArray::Other(format!("a {kind} signature")),
        _ => OnArray::Other(UNKNOWN_DATA.to_owned()),
    })
}
