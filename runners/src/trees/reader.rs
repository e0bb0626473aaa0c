//! Decompresses packs, and the parts of large files. Auditors go by the index, so what comes out is
//! used only if it is what the index says.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use bootpack_bundle::{Blob, Chunk, Compression, Digest, Hasher, ensure_with};

use crate::codes::NOT_SIGNED_BYTES;
use crate::disk;

const BUFFER_BYTES: usize = 256 << 10;

/// The files of one pack, one after another.
pub struct PackReader<'a> {
    unpacked: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
}

impl<'a> PackReader<'a> {
    pub fn new(compression: Compression, stored: impl Read + 'a) -> Result<Self> {
        let unpacked = BufReader::with_capacity(BUFFER_BYTES, compression.decoder(stored)?);
        Ok(Self { unpacked, bytes: Vec::new() })
    }

    pub fn next_file(&mut self, listed: &Blob) -> Result<&[u8]> {
        self.bytes.clear();
        self.bytes.reserve(listed.size as usize);
        let read = self.unpacked.by_ref().take(listed.size).read_to_end(&mut self.bytes);
        let is_whole = read.is_ok_and(|count| count as u64 == listed.size);
        ensure_with!(
            is_whole && Digest::of(&self.bytes) == listed.sha256,
            NOT_SIGNED_BYTES,
            "a pack does not hold the file {} that its index lists",
            listed.sha256
        );
        Ok(&self.bytes)
    }
}

/// Writes a chunk to its place in `file`, which holds unverified bytes after an error.
pub fn unpack_part(
    compression: Compression,
    stored: impl Read,
    chunk: &Chunk,
    file: &File,
) -> Result<()> {
    let mut unpacked = compression.decoder(stored)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut hasher = Hasher::default();
    for start in (0..chunk.size).step_by(BUFFER_BYTES) {
        let piece = &mut buffer[..(chunk.size - start).min(BUFFER_BYTES as u64) as usize];
        if unpacked.read_exact(piece).is_err() {
            break;
        }
        hasher.update(piece);
        file.write_all_at(piece, chunk.offset + start)?;
    }
    ensure_with!(
        hasher.finish() == chunk.sha256,
        NOT_SIGNED_BYTES,
        "a part of a large file does not hold the bytes {} that the manifest lists",
        chunk.sha256
    );
    disk::start_writeback(file, chunk);
    Ok(())
}
