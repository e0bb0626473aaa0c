//! Reading a block device and what sysfs says of it. Nothing here writes.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

/// Direct reads must be aligned to the device's blocks, in memory too.
pub const BLOCK: u64 = 4096;

/// A block device, by the kernel's name for it, such as `nvme0n1`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device(pub String);

impl Device {
    pub fn at(link: &Path) -> Result<Self> {
        let path =
            link.canonicalize().with_context(|| format!("cannot find {}", link.display()))?;
        Ok(Self(path.file_name().unwrap_or_default().to_string_lossy().into_owned()))
    }

    pub fn attribute(&self, name: &str) -> Result<String> {
        let path = self.in_sysfs(name);
        let text = fs::read_to_string(&path);
        Ok(text.with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned())
    }

    pub fn is_partition(&self) -> bool {
        self.in_sysfs("partition").exists()
    }

    pub fn is_array(&self) -> bool {
        self.in_sysfs("md").exists()
    }

    /// The device that is built on this one.
    pub fn holder(&self) -> Result<Option<Self>> {
        Ok(self.related("holders")?.pop())
    }

    /// The devices that this one is built on.
    pub fn members(&self) -> Result<Vec<Self>> {
        self.related("slaves")
    }

    pub fn open(&self) -> Result<Reader> {
        // Writes through an array bypass its members' page cache, which would show the earlier bytes.
        let file =
            File::options().read(true).custom_flags(OFlag::O_DIRECT.bits()).open(self.path());
        file.and_then(Reader::new).with_context(|| format!("cannot open {self}"))
    }

    pub fn path(&self) -> PathBuf {
        Path::new("/dev").join(&self.0)
    }

    fn related(&self, folder: &str) -> Result<Vec<Self>> {
        let path = self.in_sysfs(folder);
        let list = || -> io::Result<_> {
            let entries = fs::read_dir(&path)?;
            entries.map(|entry| Ok(Self(entry?.file_name().to_string_lossy().into()))).collect()
        };
        list().with_context(|| format!("cannot list {}", path.display()))
    }

    fn in_sysfs(&self, name: &str) -> PathBuf {
        Path::new("/sys/class/block").join(&self.0).join(name)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

pub struct Reader {
    file: File,
    size: u64,
}

impl Reader {
    pub fn new(mut file: File) -> io::Result<Self> {
        let size = file.seek(SeekFrom::End(0))? / BLOCK * BLOCK;
        Ok(Self { file, size })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; (length + BLOCK) as usize];
        let start = buffer.as_ptr().addr().wrapping_neg() % BLOCK as usize;
        buffer.truncate(start + length as usize);
        self.file.read_exact_at(&mut buffer[start..], offset)?;
        buffer.drain(..start);
        Ok(buffer)
    }
}
