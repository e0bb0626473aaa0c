//! Records of the arrays that bootpack began to create or to format, and has not yet mounted.
//!
//! Only these show that an array holds work of ours that was cut off, and not a damaged filesystem
//! or encrypted data. They name arrays by their random UUIDs, so they say nothing of other disks:
//! not after the VM is stopped, and not on another VM that an image carries them to.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::Attributes;

use crate::disk;

#[derive(Debug, Clone, Copy)]
pub enum Work {
    Creation,
    Format,
}

impl Work {
    const ALL: [Self; 2] = [Self::Creation, Self::Format];

    /// Earlier arrays stay listed, because a second creation can be cut off too, and leave members
    /// of both.
    pub fn record_start(self, uuid: u128) -> Result<()> {
        let text = format!("{}{uuid:032x}\n", self.read());
        disk::write_bytes(self.path(), text.as_bytes(), &Attributes::default()).map(drop)
    }

    pub fn was_started(self, uuid: u128) -> bool {
        self.read().lines().any(|line| line == format!("{uuid:032x}"))
    }

    /// A record that cannot be read permits nothing.
    fn read(self) -> String {
        fs::read_to_string(self.path()).unwrap_or_default()
    }

    fn path(self) -> &'static Path {
        Path::new(match self {
            Self::Creation => "/var/lib/bootpack/local-ssd-creation",
            Self::Format => "/var/lib/bootpack/local-ssd-format",
        })
    }
}

pub fn any() -> bool {
    Work::ALL.iter().any(|work| work.path().exists())
}

pub fn clear() -> Result<()> {
    Work::ALL.iter().try_for_each(|work| disk::remove_file(work.path()).map(drop))
}
