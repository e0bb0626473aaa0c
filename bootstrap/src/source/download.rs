//! Reading a source's objects, with retries, and checking blobs as they arrive.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use bootpack_bundle::{Blob, Chunk, Hasher, layout};
use bootpack_runners::codes::{NOT_SIGNED_BYTES, STORE_DENIED, STORE_MISSING, STORE_UNREACHABLE};
use bootpack_runners::disk;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::interface::{Opened, Source};
use crate::net::{CONNECTIONS, Effort, Fault, Kind, Retry, broken_off};

const BUFFER_BYTES: u64 = 128 << 10;
/// A transfer that breaks after this many bytes gets its whole patience again.
const PROGRESS_BYTES: u64 = 1 << 20;

/// How much of a chunk is in the file.
#[derive(Default)]
struct Received {
    bytes: u64,
    hasher: Hasher,
}

/// The error for an object that cannot be had: which object, for whom, and why.
pub fn explain(source: &dyn Source, object: &str, fault: Fault) -> anyhow::Error {
    let code = match fault.kind {
        Kind::Halted(halt) => return halt.into(),
        Kind::Local => return fault.into(),
        Kind::Damaged => {
            return NOT_SIGNED_BYTES.error(format!(
                "{} was refused: {fault}; {}",
                source.url(object),
                source.cure_for_change(object)
            ));
        }
        Kind::Denied | Kind::Forbidden => STORE_DENIED,
        Kind::Missing => STORE_MISSING,
        Kind::Outage | Kind::Final => STORE_UNREACHABLE,
    };
    code.error(format!("{}: {fault}", source.cannot_read(object)))
}

/// An object whose size is not known beforehand. The caller verifies it.
pub fn read(source: &dyn Source, object: &str, limit: u64, effort: Effort) -> Result<Vec<u8>> {
    let attempt = || {
        let Opened { reader, size } = source.open(object, None)?;
        let mut bytes = Vec::new();
        if size.is_none_or(|size| size <= limit) {
            reader.take(limit + 1).read_to_end(&mut bytes).map_err(broken_off)?;
        }
        match size.unwrap_or(bytes.len() as u64) <= limit {
            true => Ok(bytes),
            false => Err(Kind::Final.because(format!(
                "it is over the limit of {} KiB; {}",
                limit >> 10,
                source.cure_for_change(object)
            ))),
        }
    };
    Retry::new(&source.url(object), effort)
        .run(attempt)
        .map_err(|fault| explain(source, object, fault))
}

/// Writes each chunk straight to its place in `file`, several at a time.
pub fn download(
    source: &dyn Source,
    blob: &Blob,
    file: &File,
    effort: Effort,
) -> Result<(), Fault> {
    let chunks = blob.chunks();
    let failure = OnceLock::new();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
            let transfer = Transfer { source, blob, chunk, file, effort, failure: &failure };
            if let Err(fault) = transfer.run() {
                let _ = failure.set(fault);
                return;
            }
        }
    };
    if chunks.len() > 1 {
        reserve(file, blob.size)?;
    }
    thread::scope(|scope| {
        for _ in 1..chunks.len().min(CONNECTIONS) {
            scope.spawn(work);
        }
        work();
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Finds a full disk before the download, not at its end.
fn reserve(file: &File, size: u64) -> Result<(), Fault> {
    match fallocate(file, FallocateFlags::empty(), 0, size.try_into().unwrap_or(i64::MAX)) {
        Err(errno @ (Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG)) => Err(
            Kind::Local.because(format!("it needs {} MiB: {}", size >> 20, io::Error::from(errno)))
        ),
        _ => Ok(()),
    }
}

struct Transfer<'a> {
    source: &'a dyn Source,
    blob: &'a Blob,
    chunk: &'a Chunk,
    file: &'a File,
    effort: Effort,
    /// Set once any chunk has failed for good.
    failure: &'a OnceLock<Fault>,
}

impl Transfer<'_> {
    fn run(&self) -> Result<(), Fault> {
        let object = layout::blob(&self.blob.sha256);
        let url = self.source.url(&object);
        let mut retry = Retry::new(&url, self.effort);
        let mut received = Received::default();
        loop {
            let before = received.bytes;
            let Err(fault) = self.attempt(&object, &mut received) else { break };
            if fault.kind == Kind::Damaged || received.bytes == self.chunk.size {
                received = Received::default();
            } else if received.bytes >= before + PROGRESS_BYTES {
                retry.note_progress();
            }
            retry.pause_after(fault)?;
        }
        if self.chunk.size < self.blob.size {
            disk::start_writeback(self.file, self.chunk);
        }
        Ok(())
    }

    fn attempt(&self, object: &str, received: &mut Received) -> Result<(), Fault> {
        let Chunk { offset, size, sha256 } = *self.chunk;
        let signed = self.blob.size;
        let wrong_size =
            || Kind::Damaged.because(format!("it is not of the signed size, {signed} bytes"));
        self.carry_on()?;
        let wanted = size - received.bytes;
        let range = (wanted < signed).then(|| (offset + received.bytes, offset + size - 1));
        let mut opened = self.source.open(object, range)?;
        if opened.size.is_some_and(|size| size != signed) {
            return Err(wrong_size());
        }
        let mut buffer = vec![0; wanted.min(BUFFER_BYTES) as usize];
        while received.bytes < size {
            self.carry_on()?;
            let room = (size - received.bytes).min(BUFFER_BYTES) as usize;
            let count = opened.reader.read(&mut buffer[..room]).map_err(broken_off)?;
            if count == 0 {
                return Err(Kind::Outage.because("the reply ended early"));
            }
            (self.file.write_all_at(&buffer[..count], offset + received.bytes))
                .map_err(|error| Kind::Local.because(error))?;
            received.hasher.update(&buffer[..count]);
            received.bytes += count as u64;
        }
        // Reading the end of the reply also frees its connection for the next request.
        if opened.reader.read(&mut [0]).is_ok_and(|more| more > 0) && offset + size == signed {
            return Err(wrong_size());
        }
        match received.hasher.clone().finish() == sha256 {
            true => Ok(()),
            false => Err(Kind::Damaged.because("it does not have the signed SHA-256")),
        }
    }

    fn carry_on(&self) -> Result<(), Fault> {
        self.effort.deadline().check()?;
        self.failure.get().map_or(Ok(()), |_| Err(Kind::Local.because("another chunk failed")))
    }
}
