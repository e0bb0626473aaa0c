//! The bodies of recorded replies, as verified files on the disk.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Digest, locked};
use bootpack_proxy::Store;
use bootpack_runners::codes::STATE_UNUSABLE;
use nix::sys::statvfs::statvfs;

use super::queue::Queue;
use crate::deadline::{Deadline, Task};
use crate::mask;
use crate::net::CONNECTIONS;
use crate::source::VerifiedSource;

/// Fetching ahead leaves this much of the disk to the steps, besides room to unpack each file.
pub const SPARE_BYTES: u64 = 1 << 30;

pub struct Bodies {
    source: Arc<VerifiedSource>,
    /// Only root can enter it, and only verified bytes get a name of their own there.
    folder: PathBuf,
    /// Each is held while its body is being fetched.
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    ahead: Queue,
}

impl Bodies {
    pub fn new(source: Arc<VerifiedSource>, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { source, folder, turns: Mutex::default(), ahead: Queue::default() })
    }

    /// Starts on these, in order. Any trouble is left for the step that needs the body.
    pub fn fetch_ahead(self: &Arc<Self>, blobs: Vec<Blob>) {
        self.ahead.extend(self.those_that_fit(blobs));
        for _ in 0..self.ahead.count().min(CONNECTIONS) {
            let this = self.clone();
            let _ = thread::Builder::new().spawn(move || this.fetch_all(&this.ahead));
        }
    }

    /// Returns when all are there. Those that the disk has no room for come when they are asked for.
    pub fn fetch_now(self: &Arc<Self>, blobs: Vec<Blob>, deadline: Deadline) -> Result<()> {
        let missing = blobs.into_iter().filter(|blob| !self.path(blob).exists());
        let queue = Queue::of(self.those_that_fit(missing));
        let threads = queue.count().min(CONNECTIONS);
        let start = |_| {
            let this = self.clone();
            let queue = queue.clone();
            Task::start(move || this.fetch_all(&queue))
        };
        let tasks: Vec<_> = (0..threads).map(start).collect::<Result<_>>()?;
        tasks.into_iter().try_for_each(|task| task.finish(deadline))
    }

    pub fn discard(&self, blobs: &[Blob]) {
        blobs.iter().for_each(|blob| _ = fs::remove_file(self.path(blob)));
    }

    pub fn stop_fetching_ahead(&self) {
        self.ahead.clear();
    }

    fn fetch_all(&self, queue: &Queue) -> Result<()> {
        queue.taking().try_for_each(|blob| self.body(&blob).map(drop))
    }

    fn those_that_fit(&self, blobs: impl IntoIterator<Item = Blob>) -> impl Iterator<Item = Blob> {
        let free = free_bytes(&self.folder);
        let mut room = free.saturating_sub(SPARE_BYTES.min(free / 2));
        blobs.into_iter().filter(move |blob| {
            let left = room.checked_sub(blob.size.saturating_mul(2));
            left.inspect(|left| room = *left).is_some()
        })
    }

    fn path(&self, blob: &Blob) -> PathBuf {
        self.folder.join(blob.sha256.to_string())
    }
}

impl Store for Bodies {
    fn body(&self, blob: &Blob) -> Result<PathBuf> {
        let turn = locked(&self.turns).entry(blob.sha256).or_default().clone();
        let _held = locked(&turn);
        let path = self.path(blob);
        if !path.exists() {
            let draft = path.with_extension("part");
            let failed = || format!("cannot write {}", path.display());
            let file = File::create(&draft).with_code(STATE_UNUSABLE, failed)?;
            self.source
                .fetch(blob, &file, Deadline::NONE)
                .inspect_err(|_| _ = fs::remove_file(&draft))?;
            fs::rename(&draft, &path).with_code(STATE_UNUSABLE, failed)?;
        }
        Ok(path)
    }

    fn mask(&self, text: &str) -> String {
        mask::text(text)
    }
}

pub fn free_bytes(folder: &Path) -> u64 {
    statvfs(folder).map_or(0, |disk| disk.blocks_available() * disk.fragment_size())
}
