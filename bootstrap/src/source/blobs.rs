//! The blobs of one step, for any of its threads.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::Blob;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::verified::VerifiedSource;
use crate::deadline::Deadline;

pub struct Blobs {
    pub source: Arc<VerifiedSource>,
    /// The folder of what an update has fetched before its first change. Only root can enter it.
    pub fetched_ahead: Option<PathBuf>,
    pub deadline: Deadline,
}

impl Blobs {
    /// Only verified bytes get this name.
    pub fn place_in(fetched_ahead: &Path, blob: &Blob) -> PathBuf {
        fetched_ahead.join(blob.sha256.to_string())
    }

    /// Fills an empty file. After an error it holds unverified bytes.
    pub fn fill(&self, blob: &Blob, mut file: &File) -> Result<()> {
        if let Some(folder) = &self.fetched_ahead
            && let Ok(mut fetched) = File::open(Self::place_in(folder, blob))
        {
            return Ok(io::copy(&mut fetched, &mut file).map(drop)?);
        }
        self.source.fetch(blob, file, self.deadline)
    }

    pub fn in_memory(&self, blob: &Blob) -> Result<File> {
        let mut file = File::from(memfd_create("blob", MFdFlags::MFD_CLOEXEC)?);
        self.fill(blob, &file)?;
        file.rewind()?;
        Ok(file)
    }
}
