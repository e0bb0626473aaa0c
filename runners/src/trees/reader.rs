//! The files of one pack, one after another.

use std::fs::File;
use std::io::{BufReader, Read, Seek};

use anyhow::Result;
use bootpack_bundle::{Blob, Digest, ensure_with};
use flate2::read::GzDecoder;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::Downloads;
use crate::codes::NOT_SIGNED_BYTES;

const BUFFER_BYTES: usize = 256 << 10;

pub struct PackReader {
    unpacked: BufReader<GzDecoder<File>>,
    bytes: Vec<u8>,
}

impl PackReader {
    pub fn fetch(pack: &Blob, downloads: &dyn Downloads) -> Result<Self> {
        let mut file = File::from(memfd_create("pack", MFdFlags::MFD_CLOEXEC)?);
        downloads.blob(pack, &file)?;
        file.rewind()?;
        Ok(Self {
            unpacked: BufReader::with_capacity(BUFFER_BYTES, GzDecoder::new(file)),
            bytes: Vec::new(),
        })
    }

    /// Auditors go by the index, so a file is used only if it is what the index says.
    pub fn next_file(&mut self, listed: &Blob) -> Result<&[u8]> {
        self.bytes.resize(listed.size as usize, 0);
        let is_whole = self.unpacked.read_exact(&mut self.bytes).is_ok();
        ensure_with!(
            is_whole && Digest::of(&self.bytes) == listed.sha256,
            NOT_SIGNED_BYTES,
            "a pack does not hold the file {} that its index lists",
            listed.sha256
        );
        Ok(&self.bytes)
    }
}
