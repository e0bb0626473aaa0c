//! What Cloud Storage knows of an object's content.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bootpack_bundle::Blob;
use serde::{Deserialize, Serialize};

/// From this size on, an object is uploaded in parts, and so has no MD5.
pub const IN_PARTS_FROM_BYTES: u64 = 128 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checksums {
    pub size: u64,
    /// One for each [`Blob::CHUNK_SIZE`] bytes.
    pub crc32c_of_chunks: Vec<u32>,
    pub md5: Option<[u8; 16]>,
}

impl Checksums {
    /// `range` starts where a chunk does, and ends where one does.
    pub fn crc32c(&self, range: Range<u64>) -> u32 {
        range.step_by(Blob::CHUNK_SIZE as usize).fold(0, |so_far, start| {
            let length = Blob::CHUNK_SIZE.min(self.size - start) as usize;
            let chunk = self.crc32c_of_chunks[(start / Blob::CHUNK_SIZE) as usize];
            crc32c::crc32c_combine(so_far, chunk, length)
        })
    }

    /// Of the whole, as the JSON API writes it.
    pub fn encoded_crc32c(&self) -> String {
        BASE64_STANDARD.encode(self.crc32c(0..self.size).to_be_bytes())
    }
}
