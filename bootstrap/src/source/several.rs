//! Working on several blobs at a time, each over a connection of its own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;

use crate::net::CONNECTIONS;

/// Calls `work` with each number below `count`. None is begun once one has failed.
pub fn several_at_a_time(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let failure = OnceLock::new();
    let next = AtomicUsize::new(0);
    let take_turns = || {
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= count || failure.get().is_some() {
                return;
            }
            if let Err(error) = work(number) {
                let _ = failure.set(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..count.min(CONNECTIONS) {
            // Without a further thread, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    failure.into_inner().map_or(Ok(()), Err)
}
