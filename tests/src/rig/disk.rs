//! The extra disks of a qemu guest.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bus {
    Nvme,
    /// With the product name that the disk reports.
    Scsi(&'static str),
}

/// A disk that the guest finds at `/dev/disk/by-id/google-NAME`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Disk {
    pub name: &'static str,
    pub bus: Bus,
}

impl Disk {
    /// Enough for xfs, which refuses less than 300 MiB.
    pub(super) const BYTES: u64 = 512 << 20;

    pub const fn nvme(name: &'static str) -> Self {
        Self { name, bus: Bus::Nvme }
    }

    pub const fn scsi_ssd(name: &'static str) -> Self {
        Self { name, bus: Bus::Scsi("EphemeralDisk") }
    }

    pub const fn scsi_persistent(name: &'static str) -> Self {
        Self { name, bus: Bus::Scsi("PersistentDisk") }
    }

    pub(super) fn qemu_args(&self, file: &Path) -> [String; 4] {
        let Self { name, bus } = self;
        let device = match bus {
            Bus::Nvme => format!("nvme,drive={name},serial={name}"),
            Bus::Scsi(product) => format!(
                "scsi-hd,drive={name},serial={name},device_id={name},vendor=Google,product={product}"
            ),
        };
        let drive = format!("if=none,id={name},format=raw,discard=unmap,file={}", file.display());
        ["-drive".to_owned(), drive, "-device".to_owned(), device]
    }
}
