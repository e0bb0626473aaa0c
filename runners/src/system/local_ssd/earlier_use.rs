//! Records that a disk which reads as noise is not blank.
//!
//! Data that is encrypted with no header reads just as a blank, encrypted disk may. Only what was
//! seen of the disk earlier can tell the two apart. Neither record here can apply to a disk that
//! Google has blanked since, nor to the disks of another VM made from an image of this one.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use bootpack_bundle::{Attributes, Digest};

use super::contents::{self, Contents};
use super::device::Device;
use crate::disk;

/// The disks that were not noise at some time in this boot. Google blanks disks only between
/// boots, so if one of them is noise now, someone has written it.
const WRITTEN_IN_THIS_BOOT: &str = "/run/bootpack-local-ssd.seen";
/// Digests of blocks from disks that read as noise while they were known to be in use. A disk that
/// still has one of those blocks has not been blanked since.
const BLOCKS_IN_USE: &str = "/var/lib/bootpack/local-ssd-in-use";

pub fn is_recorded(device: &Device) -> Result<bool> {
    if read_lines(WRITTEN_IN_THIS_BOOT)?.contains(&device.0) {
        return Ok(true);
    }
    let in_use = read_lines(BLOCKS_IN_USE)?;
    Ok(!in_use.is_empty() && !block_digests(device)?.is_disjoint(&in_use))
}

/// Notes that the disk was seen as something other than blank noise.
pub fn record_for_this_boot(device: &Device) -> Result<()> {
    add_lines(WRITTEN_IN_THIS_BOOT, BTreeSet::from([device.0.clone()]))
}

/// Notes that the disk is someone else's, unless its own bytes will go on showing that.
pub fn record_until_blanked(device: &Device) -> Result<()> {
    if Contents::of_disk(&device.open()?)? != Contents::Noise {
        return Ok(());
    }
    add_lines(BLOCKS_IN_USE, block_digests(device)?)
}

fn block_digests(device: &Device) -> Result<BTreeSet<String>> {
    let reader = device.open()?;
    let digest = |(offset, length)| Ok(Digest::of(reader.read(offset, length)?).to_string());
    contents::spaced_blocks(0, reader.size()).step_by(8).map(digest).collect()
}

fn read_lines(path: &str) -> Result<BTreeSet<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {path}")),
    }
}

fn add_lines(path: &str, mut lines: BTreeSet<String>) -> Result<()> {
    lines.extend(read_lines(path)?);
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    disk::write_bytes(Path::new(path), text.as_bytes(), &Attributes::default()).map(drop)
}
