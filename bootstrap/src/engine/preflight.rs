//! Whether this machine is one that the bundle was written for.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::{BundleStage, Manifest, bail_with};
use bootpack_runners::codes::MACHINE_UNSUITABLE;
use bootpack_runners::system::local_ssd;
use bootpack_runners::{Machine, Supervisor, disk};
use nix::unistd::{SysconfVar, sysconf};

const GPU_VENDORS: [&str; 2] = ["0x10de", "0x1002"];
/// Display controllers and accelerators, but not the bridges that NVSwitches appear as.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

pub fn refuse(unmet: Option<String>) -> Result<()> {
    let Some(unmet) = unmet else { return Ok(()) };
    bail_with!(MACHINE_UNSUITABLE, "this machine does not suit the bundle, so nothing ran: {unmet}")
}

/// An image is built on a smaller machine than it boots on, so a bake checks only the system and the architecture.
pub fn unmet(
    manifest: &Manifest,
    stage: BundleStage,
    machine: &Machine,
    supervisor: &dyn Supervisor,
) -> Result<Option<String>> {
    let wanted = &manifest.constraints;
    let mut problems = Vec::new();
    let (id, version) = (machine.os_id(), machine.os_version());
    if !manifest.base.is_empty() && !manifest.base.iter().any(|base| base.matches(id, version)) {
        let bases: Vec<_> = manifest.base.iter().map(ToString::to_string).collect();
        problems.push(format!("wanted base {}, found {id}@{version}", bases.join(" or ")));
    }
    if let Some(arch) = wanted.arch.filter(|&arch| arch != machine.arch) {
        problems.push(format!("wanted arch={arch}, found {}", machine.arch));
    }
    if stage == BundleStage::Boot {
        let mut count = |name: &str, wanted: Option<u32>, find: &dyn Fn() -> Result<usize>| {
            if let Some(wanted) = wanted
                && let found = find()?
                && found < wanted as usize
            {
                problems.push(format!("wanted {name}={wanted}, found {found}"));
            }
            anyhow::Ok(())
        };
        count("cores", wanted.cores, &|| {
            Ok(sysconf(SysconfVar::_NPROCESSORS_ONLN)?.unwrap_or(1) as usize)
        })?;
        count("gpus", wanted.gpus, &|| Ok(count_gpus(Path::new("/sys/bus/pci/devices"))))?;
        count("local-ssds", wanted.local_ssds, &|| local_ssd::count_local_ssds(supervisor))?;
        if let Some(wanted) = wanted.memory_mib
            && let found = nix::sys::sysinfo::sysinfo()?.ram_total() >> 20
            && !has_nominal_memory(found, wanted)
        {
            problems.push(format!("wanted mem={}, found {}", gibibytes(wanted), gibibytes(found)));
        }
    }
    Ok((!problems.is_empty()).then(|| problems.join("; ")))
}

/// The kernel reports less than the machine has: page tables take a share, and a crash kernel a
/// fixed amount.
fn has_nominal_memory(found_mib: u64, wanted_mib: u64) -> bool {
    found_mib + wanted_mib / 25 + (wanted_mib / 4).min(512) >= wanted_mib
}

fn gibibytes(mib: u64) -> String {
    match mib % 1024 {
        0 => format!("{}G", mib / 1024),
        rest => format!("{}.{}G", mib / 1024, rest * 10 / 1024),
    }
}

/// From the bus, since the driver may be what the bundle installs.
fn count_gpus(devices: &Path) -> usize {
    let is_one_of = |file: &Path, known: [&str; 2]| {
        fs::read_to_string(file).is_ok_and(|text| known.iter().any(|start| text.starts_with(start)))
    };
    (disk::entries(devices))
        .filter(|device| {
            is_one_of(&device.join("vendor"), GPU_VENDORS)
                && is_one_of(&device.join("class"), GPU_CLASSES)
        })
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_may_fall_short_by_what_the_kernel_keeps() {
        assert!(has_nominal_memory(31_850, 32 << 10));
        assert!(has_nominal_memory(760, 1 << 10));
        assert!(!has_nominal_memory(30_090, 32 << 10), "a 30 GiB machine");
    }

    #[test]
    fn switches_and_the_virtual_display_are_not_gpus() {
        let bus = tempfile::tempdir().unwrap();
        let devices = [("0x10de", "0x030200"), ("0x10de", "0x068000"), ("0x1ae0", "0x030000")];
        for (number, (vendor, class)) in devices.into_iter().enumerate() {
            let device = bus.path().join(number.to_string());
            fs::create_dir(&device).unwrap();
            fs::write(device.join("vendor"), vendor).unwrap();
            fs::write(device.join("class"), class).unwrap();
        }
        assert_eq!(count_gpus(bus.path()), 1);
    }
}
