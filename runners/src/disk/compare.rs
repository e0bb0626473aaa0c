//! Whether a file already holds what a step would write.

use std::collections::HashMap;
use std::fs::File;
use std::num::NonZero;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::SystemTime;

use bootpack_bundle::{Blob, Chunk, Digest, Hasher};

const BUFFER_BYTES: u64 = 256 << 10;
const THREADS: usize = 16;

/// A device, an inode and its time of change.
type Stamp = (u64, u64, i64, i64);

pub fn holds_bytes(file: &File, bytes: &[u8]) -> bool {
    let mut found = vec![0; bytes.len()];
    has_size(file, bytes.len() as u64)
        && file.read_exact_at(&mut found, 0).is_ok()
        && found == bytes
}

/// Hashes a large file's chunks on all cores. What cannot be read does not match.
pub fn holds_blob(file: &File, blob: &Blob) -> bool {
    if !has_size(file, blob.size) {
        return false;
    }
    let stamp = settled_stamp(file);
    if stamp.is_some_and(|stamp| known().get(&stamp) == Some(&blob.sha256)) {
        return true;
    }
    let holds = holds_chunks(file, blob);
    known().extend(stamp.filter(|_| holds).map(|stamp| (stamp, blob.sha256)));
    holds
}

/// The digests that this process has found. An update looks before it acts, and need not read twice.
fn known() -> MutexGuard<'static, HashMap<Stamp, Digest>> {
    static KNOWN: LazyLock<Mutex<HashMap<Stamp, Digest>>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` for a file that changed so lately that another change could get the same time.
fn settled_stamp(file: &File) -> Option<Stamp> {
    let status = file.metadata().ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
    let is_settled = status.ctime() + 1 < now.cast_signed();
    is_settled.then(|| (status.dev(), status.ino(), status.ctime(), status.ctime_nsec()))
}

fn holds_chunks(file: &File, blob: &Blob) -> bool {
    let chunks = blob.chunks();
    let all_hold = |share: &[Chunk]| share.iter().all(|chunk| holds_chunk(file, chunk));
    if chunks.len() == 1 {
        return all_hold(&chunks);
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(THREADS);
    thread::scope(|scope| {
        let shares = chunks.chunks(chunks.len().div_ceil(threads));
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || all_hold(share))).collect();
        workers.into_iter().all(|worker| worker.join().unwrap_or(false))
    })
}

fn has_size(file: &File, size: u64) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() == size)
}

fn holds_chunk(file: &File, chunk: &Chunk) -> bool {
    let mut buffer = vec![0; chunk.size.min(BUFFER_BYTES) as usize];
    let mut hasher = Hasher::default();
    for start in (0..chunk.size).step_by(BUFFER_BYTES as usize) {
        let piece = &mut buffer[..BUFFER_BYTES.min(chunk.size - start) as usize];
        if file.read_exact_at(piece, chunk.offset + start).is_err() {
            return false;
        }
        hasher.update(piece);
    }
    hasher.finish() == chunk.sha256
}
