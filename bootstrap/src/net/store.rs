//! Reading a store's objects, and checking them as they arrive.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use anyhow::{Result, anyhow};
use bootpack_bundle::{Blob, Chunk, Hasher, Location, Proxy, layout};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::Metadata;
use super::endpoint::{CONNECTIONS, Endpoint, Paced, broken_off};
use super::metadata::Cures;
use super::retry::{Effort, Fault, Kind, Retry};

const BUFFER_BYTES: u64 = 128 << 10;
/// A broken transfer that got this far has not failed for good.
const PROGRESS_BYTES: u64 = 1 << 20;
pub const REPUBLISH: &str = "publish the bundle again, and find out who changed it";

const CURES: Cures = Cures {
    role: "the account needs roles/storage.objectViewer on the bucket (a new grant can take \
           minutes), and the VM the devstorage.read_only scope",
    scope: "the VM needs the devstorage.read_only or cloud-platform scope",
    missing: "it is missing; publish the bundle again",
};

pub struct Store {
    location: Location,
    endpoint: Endpoint,
    metadata: Option<Arc<Metadata>>,
}

struct Opened {
    reader: Box<dyn Read>,
    /// Of the whole object, where the server says.
    size: Option<u64>,
}

/// How much of a chunk is in the file.
#[derive(Default)]
struct Received {
    bytes: u64,
    hasher: Hasher,
}

impl Store {
    pub fn new(location: Location, metadata: Option<Arc<Metadata>>, proxy: Option<&Proxy>) -> Self {
        let endpoint =
            Endpoint::google("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com", proxy);
        Self { location, endpoint, metadata }
    }

    pub fn url(&self, object: &str) -> String {
        self.location.join(object).to_string()
    }

    /// The last word on an object: which, for whom, and why.
    pub fn explain(&self, object: &str, fault: Fault) -> anyhow::Error {
        let url = self.url(object);
        match (fault.kind, &self.location, &self.metadata) {
            (Kind::Local, ..) => fault.into(),
            (Kind::Damaged, ..) => anyhow!("{url} was refused: {fault}; {REPUBLISH}"),
            (_, Location::Bucket { .. }, Some(metadata)) => {
                anyhow!("cannot fetch {url} as {}: {fault}", metadata.account())
            }
            _ => anyhow!("cannot read {url}: {fault}"),
        }
    }

    /// An object whose size is not known beforehand. The caller verifies it.
    pub fn read(&self, object: &str, limit: u64, effort: Effort) -> Result<Vec<u8>> {
        let attempt = || {
            let Opened { reader, size } = self.open(object, None)?;
            let mut bytes = Vec::new();
            if size.is_none_or(|size| size <= limit) {
                reader.take(limit + 1).read_to_end(&mut bytes).map_err(broken_off)?;
            }
            match size.unwrap_or(bytes.len() as u64) <= limit {
                true => Ok(bytes),
                false => Err(Kind::Final
                    .because(format!("it is over the limit of {} KiB; {REPUBLISH}", limit >> 10))),
            }
        };
        Retry::new(&self.url(object), effort)
            .run(attempt)
            .map_err(|fault| self.explain(object, fault))
    }

    /// Writes each chunk straight to its place in `file`, several at a time.
    pub fn download(&self, blob: &Blob, file: &File, effort: Effort) -> Result<(), Fault> {
        let chunks = blob.chunks();
        let failure = OnceLock::new();
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                let transfer =
                    Transfer { store: self, blob, chunk, file, effort, failure: &failure };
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

    /// `range` is the first and last byte that are wanted.
    fn open(&self, object: &str, range: Option<(u64, u64)>) -> Result<Opened, Fault> {
        let start = range.map_or(0, |(first, _)| first);
        let (Location::Bucket { bucket, path }, Some(metadata)) =
            (self.location.join(object), &self.metadata)
        else {
            return open_file(&self.url(object), start).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Kind::Final.because(CURES.missing),
                _ => Kind::Final.because(error),
            });
        };
        let path = format!("/storage/v1/b/{bucket}/o/{}?alt=media", layout::url_segment(&path));
        let range = range.map(|(first, last)| format!("bytes={first}-{last}"));
        let reply = metadata.call_api(&self.endpoint, &path, range.as_deref(), &CURES)?;
        if reply.status() == 206 {
            let content_range = reply.headers().get("content-range").and_then(|v| v.to_str().ok());
            let size = content_range.and_then(|text| text.rsplit_once('/')?.1.parse().ok());
            return Ok(Opened { reader: Box::new(Paced::new(reply)), size });
        }
        // The whole object came, as it does from servers that ignore ranges.
        let size = reply.body().content_length();
        let mut reader = Paced::new(reply);
        io::copy(&mut reader.by_ref().take(start), &mut io::sink()).map_err(broken_off)?;
        Ok(Opened { reader: Box::new(reader), size })
    }
}

fn open_file(path: &str, start: u64) -> io::Result<Opened> {
    let status = std::fs::metadata(path)?;
    if !status.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    Ok(Opened { reader: Box::new(file), size: Some(status.len()) })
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
    store: &'a Store,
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
        let url = self.store.url(&object);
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
            self.start_writeback();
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
        let mut opened = self.store.open(object, range)?;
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

    /// Lets the disk work during the download, so that little is left for the final sync.
    fn start_writeback(&self) {
        let (offset, size) = (self.chunk.offset as i64, self.chunk.size as i64);
        // SAFETY: the call takes only numbers, and the descriptor is open.
        unsafe {
            nix::libc::sync_file_range(
                self.file.as_raw_fd(),
                offset,
                size,
                nix::libc::SYNC_FILE_RANGE_WRITE,
            )
        };
    }
}
