//! Whether a file already holds what a step would write.

use std::fs::File;
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::thread;

use bootpack_bundle::{Blob, Chunk, Hasher};
use nix::sys::stat::fstat;

use super::known;

const BUFFER_BYTES: u64 = 256 << 10;
const THREADS: usize = 16;

pub fn holds_bytes(file: &File, bytes: &[u8]) -> bool {
    let mut found = vec![0; bytes.len()];
    has_size(file, bytes.len() as u64)
        && file.read_exact_at(&mut found, 0).is_ok()
        && found == bytes
}

/// Hashes a large file's chunks on all cores. What cannot be read does not match.
pub fn holds_blob(file: &File, blob: &Blob) -> bool {
    let Ok(status) = fstat(file) else { return false };
    if status.st_size.cast_unsigned() != blob.size {
        return false;
    } else if known::holds(&status, blob) {
        return true;
    }
    let is_settled = known::is_settled(&status);
    let holds = holds_chunks(file, blob);
    if holds && is_settled {
        known::note_read(file, &status, blob);
    }
    holds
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
