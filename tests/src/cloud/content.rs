//! An object's bytes: in memory when small, otherwise in a file.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};

const MOST_IN_MEMORY: usize = 16 << 20;

#[derive(Clone)]
pub(super) enum Bytes {
    Memory(Arc<Vec<u8>>),
    File(Arc<File>),
    Joined(Arc<[Content]>),
}

impl Bytes {
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Memory(bytes) => (&bytes[offset as usize..]).read_exact(buffer),
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Joined(parts) => {
                let (mut buffer, mut offset) = (buffer, offset);
                for part in parts.iter() {
                    let wanted = part.size.saturating_sub(offset).min(buffer.len() as u64);
                    let (now, later) = buffer.split_at_mut(wanted as usize);
                    part.bytes.read_at(now, offset.min(part.size))?;
                    (buffer, offset) = (later, offset.saturating_sub(part.size));
                }
                Ok(())
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Content {
    pub bytes: Bytes,
    pub size: u64,
    pub crc32c: String,
    /// A composed object has none.
    pub md5: Option<String>,
}

impl Content {
    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut spool = Spool::default();
        io::copy(&mut BufReader::with_capacity(256 << 10, reader), &mut spool)?;
        Ok(spool.finish())
    }

    pub fn of_file(file: File) -> io::Result<Self> {
        let mut sums = Sums::default();
        io::copy(&mut BufReader::with_capacity(256 << 10, &file), &mut sums)?;
        Ok(sums.describe(Bytes::File(Arc::new(file))))
    }

    pub fn join(parts: Vec<Self>) -> Self {
        let crc32c = parts.iter().fold(0, |so_far, part| {
            let own = BASE64_STANDARD.decode(&part.crc32c).unwrap().try_into().unwrap();
            crc32c::crc32c_combine(so_far, u32::from_be_bytes(own), part.size as usize)
        });
        let (size, crc32c) =
            (parts.iter().map(|it| it.size).sum(), BASE64_STANDARD.encode(crc32c.to_be_bytes()));
        Self { bytes: Bytes::Joined(parts.into()), size, crc32c, md5: None }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size as usize];
        self.bytes.read_at(&mut bytes, 0).expect("an object's file keeps its size");
        bytes
    }
}

#[derive(Default)]
struct Sums {
    size: u64,
    crc32c: u32,
    md5: Md5,
}

impl Sums {
    fn describe(self, bytes: Bytes) -> Content {
        let crc32c = BASE64_STANDARD.encode(self.crc32c.to_be_bytes());
        Content {
            bytes,
            size: self.size,
            crc32c,
            md5: Some(BASE64_STANDARD.encode(self.md5.finalize())),
        }
    }
}

impl Write for Sums {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        self.crc32c = crc32c::crc32c_append(self.crc32c, bytes);
        self.md5.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Content that is still arriving.
#[derive(Default)]
pub(super) struct Spool {
    sums: Sums,
    memory: Vec<u8>,
    file: Option<File>,
}

impl Spool {
    pub fn size(&self) -> u64 {
        self.sums.size
    }

    pub fn finish(self) -> Content {
        self.sums.describe(match self.file {
            Some(file) => Bytes::File(Arc::new(file)),
            None => Bytes::Memory(Arc::new(self.memory)),
        })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() && self.memory.len() + bytes.len() > MOST_IN_MEMORY {
            self.file.insert(tempfile::tempfile()?).write_all(&std::mem::take(&mut self.memory))?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.memory.extend_from_slice(bytes),
        }
        self.sums.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
