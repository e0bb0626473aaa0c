//! Which block devices are local SSDs.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::device::Device;
use crate::{Program, Supervisor};

const BY_ID: &str = "/dev/disk/by-id";
const LINK_PREFIXES: [&str; 2] = ["google-local-nvme-ssd-", "google-local-ssd-"];
/// A persistent disk's link is named by whoever attaches it, so it can look like a local SSD's.
const PERSISTENT_MODELS: [&str; 2] = ["PersistentDisk", "nvme_card-pd"];

/// Early in a boot only some of the links exist, and an array must not be built on those alone.
pub fn wait_for_udev(supervisor: &dyn Supervisor) -> Result<()> {
    if Path::new("/run/udev/control").exists() {
        let settle = Program::new("udevadm").args(["settle", "--timeout=180"]).captured();
        supervisor.run_checked(&settle).context("udev has not finished naming the disks")?;
    }
    Ok(())
}

/// Each whole local SSD once, in the order of their numbers.
pub fn local_ssds() -> Result<Vec<Device>> {
    let entries = match fs::read_dir(BY_ID) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {BY_ID}"))?,
    };
    let mut links = Vec::new();
    for entry in entries {
        let entry = entry.with_context(|| format!("cannot list {BY_ID}"))?;
        links.extend(entry.file_name().to_str().and_then(number).map(|n| (n, entry.path())));
    }
    links.sort_unstable();

    let mut devices = Vec::new();
    for (_, link) in links {
        let device = Device::at(&link)?;
        if !device.is_partition()
            && !PERSISTENT_MODELS.contains(&device.attribute("device/model")?.as_str())
            && !devices.contains(&device)
        {
            devices.push(device);
        }
    }
    Ok(devices)
}

fn number(link: &str) -> Option<u32> {
    let digits = LINK_PREFIXES.iter().find_map(|prefix| link.strip_prefix(prefix))?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_whole_local_ssds_have_a_number() {
        for (link, expected) in [
            ("google-local-nvme-ssd-0", Some(0)),
            ("google-local-ssd-23", Some(23)),
            ("google-local-nvme-ssd-0-part1", None),
            ("google-local-ssd-backup", None),
            ("google-local-ssd-+1", None),
            ("google-local-ssd-", None),
            ("google-persistent-disk-0", None),
            ("scsi-0Google_EphemeralDisk_local-ssd-0", None),
        ] {
            assert_eq!(number(link), expected, "{link}");
        }
    }
}
