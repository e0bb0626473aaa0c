//! Looking at a block device. Nothing here writes.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

/// Direct reads must be aligned to the device's blocks, in memory too.
pub const BLOCK: u64 = 4096;
const MIB: u64 = 1 << 20;
const SAMPLES: u64 = 256;

/// By the kernel's name for it, such as `nvme0n1`.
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
        // Writes through an array bypass its members' page cache, which would still show zeros.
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
    fn new(mut file: File) -> io::Result<Self> {
        let size = file.seek(SeekFrom::End(0))? / BLOCK * BLOCK;
        Ok(Self { file, size })
    }

    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; (length + BLOCK) as usize];
        let start = buffer.as_ptr().addr().wrapping_neg() % BLOCK as usize;
        buffer.truncate(start + length as usize);
        self.file.read_exact_at(&mut buffer[start..], offset)?;
        buffer.drain(..start);
        Ok(buffer)
    }

    /// Whether both ends of what follows `start`, and samples in between, are all zeros. Reading
    /// every byte would take minutes; filesystems and their kin all write near an end.
    pub fn is_blank_from(&self, start: u64) -> io::Result<bool> {
        let start = start / BLOCK * BLOCK;
        let length = self.size.saturating_sub(start);
        if length == 0 {
            return Err(io::Error::other("it has no room for data"));
        }
        let (head, tail) = (length.min(8 * MIB), length.min(2 * MIB));
        let stride = length / SAMPLES / BLOCK * BLOCK;
        let samples = (0..SAMPLES).map(|index| (start + index * stride, BLOCK));
        for (offset, length) in [(start, head), (self.size - tail, tail)].into_iter().chain(samples)
        {
            if !is_zero(&self.read(offset, length)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; BLOCK as usize] = [0; BLOCK as usize];
    bytes.chunks(ZEROS.len()).all(|chunk| chunk == &ZEROS[..chunk.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 1024 * MIB;

    fn disk_with_a_byte_at(offsets: &[u64]) -> Reader {
        let file = tempfile::tempfile().unwrap();
        file.set_len(SIZE).unwrap();
        offsets.iter().for_each(|&offset| file.write_all_at(&[1], offset).unwrap());
        Reader::new(file).unwrap()
    }

    #[test]
    fn one_byte_at_either_end_or_in_a_sample_is_not_blank() {
        assert!(disk_with_a_byte_at(&[]).is_blank_from(0).unwrap());
        for offset in [0, 8 * MIB - 1, SIZE / 2, SIZE - 2 * MIB, SIZE - 1] {
            assert!(!disk_with_a_byte_at(&[offset]).is_blank_from(0).unwrap(), "{offset}");
        }
    }

    #[test]
    fn a_member_is_judged_from_where_its_data_starts() {
        assert!(disk_with_a_byte_at(&[BLOCK]).is_blank_from(129 * MIB).unwrap());
        assert!(!disk_with_a_byte_at(&[130 * MIB + 1]).is_blank_from(129 * MIB).unwrap());
    }

    #[test]
    fn what_cannot_be_read_is_not_blank() {
        let disk = disk_with_a_byte_at(&[]);
        assert!(disk.is_blank_from(SIZE).is_err());
        disk.file.set_len(SIZE / 2).unwrap();
        assert!(disk.is_blank_from(0).is_err());
    }
}
