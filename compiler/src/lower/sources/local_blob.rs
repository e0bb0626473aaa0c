//! A blob whose bytes are on the author's machine, and the one pass that hashes them.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use bootpack_bundle::{Blob, Chunk, Digest, Hasher, bail_with};
use bytes::Bytes;
use md5::{Digest as _, Md5};

use crate::codes;
use crate::files::TemporaryFolder;
use crate::gcp::checksums::{Checksums, IN_PARTS_FROM_BYTES};
use crate::gcp::upload::ReadSeek;

/// Below this, starting threads costs more than it saves.
const THREADED_FROM_BYTES: usize = 1 << 20;

/// A blob and where to read it when publishing.
#[derive(Debug, Clone)]
pub struct PackedBlob {
    pub blob: Blob,
    pub source: BlobSource,
    /// Unset for bytes in memory, which are quick to go over again.
    pub(super) checksums: Option<Checksums>,
}

#[derive(Debug, Clone)]
pub enum BlobSource {
    Memory(Bytes),
    /// May have changed since it was hashed.
    File(PathBuf),
    /// A file of bootpack's cache, with the folder that must outlive it if the cache is temporary.
    Cached(PathBuf, Option<Arc<TemporaryFolder>>),
}

impl PackedBlob {
    pub fn of_bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { blob: Blob::of(&bytes), source: BlobSource::Memory(bytes), checksums: None }
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let (blob, checksums) = measure(&file, file.metadata()?.len())?;
        Ok(Self { blob, source: BlobSource::File(path.to_owned()), checksums: Some(checksums) })
    }

    pub fn checksums(&self) -> Result<Checksums> {
        match &self.checksums {
            Some(known) => Ok(known.clone()),
            None => Ok(measure(self.open()?, self.blob.size)?.1),
        }
    }

    /// The bytes as they are now, unchecked.
    pub fn open(&self) -> Result<Box<dyn ReadSeek>> {
        Ok(match &self.source {
            BlobSource::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            BlobSource::File(path) | BlobSource::Cached(path, _) => Box::new(
                File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
            ),
        })
    }

    /// Fails if a file no longer has the chunk's digest there.
    pub fn read_chunk(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        let bytes = self.read_range(chunk.offset, chunk.size)?;
        match &self.source {
            BlobSource::File(path) | BlobSource::Cached(path, _)
                if Digest::of(&bytes) != chunk.sha256 =>
            {
                self.refuse_change(path)
            }
            _ => Ok(bytes),
        }
    }

    /// The bytes as they are now, unchecked.
    pub fn read_range(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        let mut reader = self.open()?;
        let mut bytes = Vec::with_capacity(size as usize);
        reader.seek(SeekFrom::Start(offset))?;
        reader.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Passes the bytes to `take` piece by piece, and fails at the end if a file no longer has its digest.
    pub fn read_checked(&self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> Result<()> {
        let path = match &self.source {
            BlobSource::Memory(bytes) => return Ok(take(bytes)?),
            BlobSource::File(path) | BlobSource::Cached(path, _) => path,
        };
        let (mut reader, mut hasher) = (self.open()?.take(self.blob.size + 1), Hasher::default());
        let mut buffer = vec![0; 256 << 10];
        let cannot = || format!("cannot read {}", path.display());
        while let count @ 1.. = reader.read(&mut buffer).with_context(cannot)? {
            hasher.update(&buffer[..count]);
            take(&buffer[..count])?;
        }
        if hasher.finish() == self.blob.sha256 { Ok(()) } else { self.refuse_change(path) }
    }

    fn refuse_change<T>(&self, path: &Path) -> Result<T> {
        if let BlobSource::Cached(..) = self.source {
            let _ = fs::remove_file(path);
        }
        bail_with!(
            codes::SOURCE_CHANGED,
            "{} changed while it was being published: publish again",
            path.display()
        )
    }
}

/// Reads the bytes once, and computes their digests on several cores.
pub fn measure(mut bytes: impl Read, expected_size: u64) -> io::Result<(Blob, Checksums)> {
    let (mut whole, mut size) = (Hasher::default(), 0);
    let mut md5 = (expected_size < IN_PARTS_FROM_BYTES).then(Md5::new);
    let (mut digests, mut crc32c_of_chunks) = (Vec::new(), Vec::new());
    let mut chunk = Vec::with_capacity(expected_size.min(Blob::CHUNK_SIZE) as usize);
    while (&mut bytes).take(Blob::CHUNK_SIZE).read_to_end(&mut chunk)? > 0 {
        let mut update_whole = || whole.update(&chunk);
        let mut update_md5 = || md5.iter_mut().for_each(|md5| md5.update(&chunk));
        thread::scope(|scope| {
            if chunk.len() < THREADED_FROM_BYTES {
                update_whole();
                update_md5();
            } else {
                scope.spawn(update_whole);
                scope.spawn(update_md5);
            }
            crc32c_of_chunks.push(crc32c::crc32c(&chunk));
            digests.extend((size > 0).then(|| Digest::of(&chunk)));
        });
        // The first chunk's digest is that of the whole so far, so small files are hashed once.
        digests.extend((size == 0).then(|| whole.clone().finish()));
        size += chunk.len() as u64;
        chunk.clear();
    }
    let checksums = Checksums { size, crc32c_of_chunks, md5: md5.map(|md5| md5.finalize().into()) };
    Ok((Blob::of_chunks(whole.finish(), size, digests), checksums))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pass_gives_what_each_hash_gives_alone() {
        let chunk = Blob::CHUNK_SIZE as usize;
        let data = (0..251).collect::<Vec<u8>>().repeat(2 * chunk / 251 + 1);
        for size in [0, 1, chunk, chunk + 1, data.len()] {
            let (blob, checksums) = measure(&data[..size], size as u64).unwrap();
            assert_eq!(blob, Blob::of(&data[..size]), "size {size}");
            assert_eq!(checksums.crc32c(0..size as u64), crc32c::crc32c(&data[..size]));
            assert_eq!(checksums.md5, Some(Md5::digest(&data[..size]).into()));
        }
    }
}
