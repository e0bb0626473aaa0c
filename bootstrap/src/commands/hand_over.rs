//! Passing a command on to the `bootpack-vm` that a bundle pins.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, bail_with};
use bootpack_runners::codes::NO_EXECUTABLE;
use bootpack_runners::disk;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{AccessFlags, access};

use crate::deadline::Deadline;
use crate::engine::{self, Session};
use crate::source::VerifiedSource;

/// Where a stub or an update has left it, if it is intact and can be run there.
pub fn on_disk(pinned: &Blob) -> Option<PathBuf> {
    engine::places_of(pinned).find(|path| disk::has_blob(path, pinned) && is_executable(path))
}

/// Puts it where the stub looks for it, so that the next boot need not fetch it.
pub fn fetch(pinned: &Blob, source: &Arc<VerifiedSource>) -> Result<PathBuf> {
    let (mut file, mut bytes) = (in_memory(b"")?, Vec::new());
    source.fetch(pinned, &file, Deadline::NONE)?;
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    for path in engine::places_of(pinned) {
        disk::write_bytes(&path, &bytes, &disk::with_mode(0o755))?;
        if is_executable(&path) {
            return Ok(path);
        }
        disk::remove_file(&path)?;
    }
    bail_with!(
        NO_EXECUTABLE,
        "cannot start bootpack-vm; are /var and /usr/local both mounted noexec?"
    )
}

/// Replaces this process by `program`, with `args` and `input`. Returns the session if that is of an
/// earlier release: this one reads its bundles, and it would not know this one's state.
pub fn exec(session: Session, program: &Path, args: &[&str], input: &[u8]) -> Result<Session> {
    if engine::is_older(program) {
        return Ok(session);
    }
    let failed = || format!("cannot start {}", program.display());
    Deadline::NONE.check()?;
    drop(session);
    let error = Command::new(program).args(args).stdin(in_memory(input)?).exec();
    Err(error).with_code(NO_EXECUTABLE, failed)
}

fn is_executable(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok()
}

fn in_memory(bytes: &[u8]) -> Result<File> {
    let mut file = File::from(memfd_create("hand-over", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
