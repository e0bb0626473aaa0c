//! References to content that is stored outside the manifest.

use std::{io, mem};

use serde::{Deserialize, Serialize};

use crate::{Digest, Hasher, is_default};

/// Large enough that a range request's latency is lost in its transfer time.
const CHUNK_SIZE: u64 = 16 << 20;

/// An object under `blobs/`. One of several chunks also lists each chunk's digest, so that ranges
/// can be fetched and checked in any order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blob {
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    chunk_size: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    chunks: Vec<Digest>,
}

/// A range of a blob that can be verified on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chunk {
    pub offset: u64,
    pub size: u64,
    pub sha256: Digest,
}

impl Blob {
    pub const CHUNK_SIZE: u64 = CHUNK_SIZE;

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut hasher = BlobHasher::default();
        hasher.update(bytes.as_ref());
        hasher.finish()
    }

    /// `chunks` holds the digest of each [`Self::CHUNK_SIZE`] bytes.
    pub fn of_chunks(sha256: Digest, size: u64, chunks: Vec<Digest>) -> Self {
        if size <= CHUNK_SIZE {
            return Self::unchunked(sha256, size);
        }
        Self { sha256, size, chunk_size: CHUNK_SIZE, chunks }
    }

    /// The ranges that together cover the blob: at least one, even when it is empty.
    pub fn chunks(&self) -> Vec<Chunk> {
        if self.chunks.is_empty() {
            return vec![Chunk { offset: 0, size: self.size, sha256: self.sha256 }];
        }
        let chunk = |(index, &sha256): (u64, &Digest)| {
            let offset = index * self.chunk_size;
            Chunk { offset, size: self.chunk_size.min(self.size - offset), sha256 }
        };
        (0..).zip(&self.chunks).map(chunk).collect()
    }

    pub(crate) fn chunks_cover_it(&self) -> bool {
        match self.chunk_size {
            0 => self.chunks.is_empty(),
            size => self.size.div_ceil(size) == self.chunks.len() as u64,
        }
    }

    /// The same blob without the details that depend on how it was cut up.
    pub fn unchunked(sha256: Digest, size: u64) -> Self {
        Self { sha256, size, chunk_size: 0, chunks: Vec::new() }
    }
}

/// Describes a stream as a [`Blob`], in constant memory.
#[derive(Default)]
pub struct BlobHasher {
    whole: Hasher,
    chunk: Hasher,
    chunks: Vec<Digest>,
    size: u64,
}

impl BlobHasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (CHUNK_SIZE - self.size % CHUNK_SIZE) as usize;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.whole.update(now);
            // The first chunk's digest is the whole's so far, so small files are hashed once.
            if self.size >= CHUNK_SIZE {
                self.chunk.update(now);
            }
            self.size += now.len() as u64;
            if self.size == CHUNK_SIZE {
                self.chunks.push(self.whole.clone().finish());
            } else if self.size.is_multiple_of(CHUNK_SIZE) {
                self.chunks.push(mem::take(&mut self.chunk).finish());
            }
            bytes = later;
        }
    }

    pub fn finish(mut self) -> Blob {
        if !self.size.is_multiple_of(CHUNK_SIZE) {
            self.chunks.push(self.chunk.finish());
        }
        Blob::of_chunks(self.whole.finish(), self.size, self.chunks)
    }
}

impl io::Write for BlobHasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_tile_the_content_at_every_boundary() {
        let chunk = CHUNK_SIZE as usize;
        let pattern: Vec<u8> = (0..251).collect();
        let data = pattern.repeat(2 * chunk / 251 + 1);
        for (size, count) in [(0, 1), (chunk, 1), (chunk + 1, 2), (2 * chunk, 2), (data.len(), 3)] {
            let mut hasher = BlobHasher::default();
            data[..size].chunks(5_000_001).for_each(|piece| hasher.update(piece));
            let blob = hasher.finish();
            assert_eq!(blob.sha256, Digest::of(&data[..size]));
            assert!(blob.chunks_cover_it());
            assert_eq!(blob.chunks().len(), count, "size {size}");
            let mut next = 0;
            for chunk in blob.chunks() {
                assert_eq!(chunk.offset, next);
                next += chunk.size;
                assert_eq!(chunk.sha256, Digest::of(&data[chunk.offset as usize..next as usize]));
            }
            assert_eq!(next, size as u64);
        }
    }
}
