//! Chooses the next operation from what was found. It neither reads nor writes.

use std::fmt;

use bootpack_bundle::errors::ErrorCode;

use super::contents::Contents;
use super::device::Device;
use super::mountpoint::Mountpoint;
use super::probe::{Array, Disk, Found, OnArray, OnDisk};
use crate::codes::{LOCAL_SSD_HAS_DATA, LOCAL_SSD_MOUNTPOINT_TAKEN};
use crate::disk::mounts::Mount;

const MAY_BE_ENCRYPTED: &str = "random bytes that may be encrypted data";

#[derive(Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    NoDisks,
    /// Make a new array of all the disks.
    Create,
    Assemble(Vec<&'a Disk>),
    Format(&'a Array),
    Mount(&'a Array),
    Done,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal<'a> {
    Occupied { device: &'a Device, by: &'a str },
    SeveralArrays,
    Incomplete { found: usize, of: usize },
    OtherFilesystem { device: &'a Device, found: &'a str, wanted: &'a str },
    MountInTheWay(&'a Mount),
}

pub fn decide<'a>(found: &'a Found, fs_type: &'a str) -> Result<Operation<'a>, Refusal<'a>> {
    if found.disks.is_empty() {
        return Ok(Operation::NoDisks);
    }
    let mut members = Vec::new();
    for disk in &found.disks {
        let device = &disk.device;
        match &disk.holds {
            OnDisk::Zeros | OnDisk::Noise => {}
            OnDisk::NoiseAfterUse => {
                return Err(Refusal::Occupied { device, by: MAY_BE_ENCRYPTED });
            }
            OnDisk::Other(by) => return Err(Refusal::Occupied { device, by }),
            OnDisk::Member { of, .. } => members.push((disk, of)),
        }
    }
    let is_mounted = is_mounted(found)?;

    let Some((_, first)) = members.first() else { return create(&found.disks) };
    let flaw = if members.iter().any(|(_, of)| of.uuid != first.uuid) {
        Some(Refusal::SeveralArrays)
    } else {
        (members.len() != first.disks)
            .then_some(Refusal::Incomplete { found: members.len(), of: first.disks })
    };
    let members_are_empty = members.iter().all(|(disk, _)| is_empty_member(disk));
    let array_is_empty = found.array.as_ref().is_none_or(|array| match array.holds {
        OnArray::Zeros => true,
        OnArray::Noise => members_are_empty && array.creation_begun,
        OnArray::Unrecognised | OnArray::Filesystem(_) | OnArray::Other(_) => false,
    });
    match (flaw, &found.array) {
        // Nothing was ever stored, so this is a creation that was cut off.
        (Some(_), _) if members_are_empty && array_is_empty => create(&found.disks),
        (Some(refusal), _) => Err(refusal),
        (None, None) => Ok(Operation::Assemble(members.iter().map(|&(disk, _)| disk).collect())),
        (None, Some(array)) => decide_filesystem(array, array_is_empty, is_mounted, fs_type),
    }
}

/// Whether the array is what is mounted at the mountpoint. Any other mount there is in the way.
fn is_mounted(found: &Found) -> Result<bool, Refusal<'_>> {
    let is_array = |mount: &Mount| {
        mount.whole && found.array.as_ref().is_some_and(|array| array.device.path() == mount.source)
    };
    match &found.mountpoint {
        Mountpoint::Free => Ok(false),
        Mountpoint::Holds(mount) if is_array(mount) => Ok(true),
        Mountpoint::Holds(mount) | Mountpoint::Above(mount) => Err(Refusal::MountInTheWay(mount)),
    }
}

/// Noise in someone else's array, or in one of ours that was finished, may be encrypted data.
fn is_empty_member(disk: &Disk) -> bool {
    matches!(
        disk.holds,
        OnDisk::Member { contents: Contents::Zeros, .. }
            | OnDisk::Member { contents: Contents::Noise, creation_begun: true, .. }
    )
}

/// The blank disks of one VM all read alike. Where one reads as zeros, noise on another was written.
fn create(disks: &[Disk]) -> Result<Operation<'_>, Refusal<'_>> {
    let reading_as = |plain: OnDisk, in_member: Contents| {
        disks.iter().find(move |disk| match disk.holds {
            OnDisk::Member { contents, .. } => contents == in_member,
            ref other => *other == plain,
        })
    };
    match (reading_as(OnDisk::Zeros, Contents::Zeros), reading_as(OnDisk::Noise, Contents::Noise)) {
        (Some(_), Some(disk)) => {
            Err(Refusal::Occupied { device: &disk.device, by: MAY_BE_ENCRYPTED })
        }
        _ => Ok(Operation::Create),
    }
}

fn decide_filesystem<'a>(
    array: &'a Array,
    is_empty: bool,
    is_mounted: bool,
    wanted: &'a str,
) -> Result<Operation<'a>, Refusal<'a>> {
    let device = &array.device;
    let occupied = |by| Err(Refusal::Occupied { device, by });
    match &array.holds {
        OnArray::Filesystem(found) if found != wanted => {
            Err(Refusal::OtherFilesystem { device, found, wanted })
        }
        OnArray::Filesystem(_) if is_mounted => Ok(Operation::Done),
        OnArray::Filesystem(_) => Ok(Operation::Mount(array)),
        OnArray::Other(by) => occupied(by),
        _ if is_mounted => occupied("a mounted, damaged filesystem"),
        _ if is_empty || array.format_begun => Ok(Operation::Format(array)),
        OnArray::Noise => occupied(MAY_BE_ENCRYPTED),
        _ => occupied("a damaged filesystem or data of an unknown kind"),
    }
}

impl Refusal<'_> {
    pub fn code(&self) -> &'static ErrorCode {
        match self {
            Self::MountInTheWay(_) => LOCAL_SSD_MOUNTPOINT_TAKEN,
            _ => LOCAL_SSD_HAS_DATA,
        }
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Occupied { device, by } => write!(f, "{device} holds {by}"),
            Self::SeveralArrays => write!(f, "the local SSDs hold data of different arrays"),
            Self::Incomplete { found, of } => {
                write!(f, "the array holds data, and {found} of its {of} disks are here")
            }
            Self::OtherFilesystem { device, found, wanted } => write!(
                f,
                "{device} holds {found}, and fs_type is {wanted}; fs_type {found} would keep it"
            ),
            Self::MountInTheWay(Mount { source, target, .. }) => {
                let (source, target) = (source.display(), target.display());
                return write!(
                    f,
                    "{source} is mounted at {target}. Unmount it, or choose another mountpoint"
                );
            }
        }?;
        f.write_str(
            ". Nothing was erased. To discard the data, stop and start the VM, or stop any array \
             and run blkdiscard --zeroout on the local SSDs",
        )
    }
}

#[cfg(test)]
mod tests;
