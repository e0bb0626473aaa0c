//! The bodies of recorded replies, as verified files on the disk.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Digest};
use bootpack_proxy::Store;
use bootpack_runners::codes::STATE_UNUSABLE;
use nix::sys::statvfs::statvfs;

use crate::deadline::{Deadline, Task};
use crate::mask;
use crate::net::CONNECTIONS;
use crate::source::VerifiedSource;

/// Fetching ahead leaves this much of the disk to the steps, besides room to unpack each file.
const SPARE_BYTES: u64 = 1 << 30;

pub struct Bodies {
    source: Arc<VerifiedSource>,
    /// Only root can enter it, and only verified bytes get a name of their own there.
    folder: PathBuf,
    /// Each is held while its body is being fetched.
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    ahead: Mutex<VecDeque<Blob>>,
}

impl Bodies {
    pub fn new(source: Arc<VerifiedSource>, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { source, folder, turns: Mutex::default(), ahead: Mutex::default() })
    }

    /// Starts on these, in order. Any trouble is left for the step that needs the body.
    pub fn fetch_ahead(self: &Arc<Self>, blobs: Vec<Blob>) {
        let threads = blobs.len().min(CONNECTIONS);
        *locked(&self.ahead) = self.those_that_fit(blobs).collect();
        for _ in 0..threads {
            let this = self.clone();
            let _ = thread::Builder::new().spawn(move || {
                while next(&this.ahead).is_some_and(|blob| this.body(&blob).is_ok()) {}
            });
        }
    }

    /// Returns when all are there. Those that the disk has no room for come when they are asked for.
    pub fn fetch_now(self: &Arc<Self>, blobs: Vec<Blob>, deadline: Deadline) -> Result<()> {
        let missing = blobs.into_iter().filter(|blob| !self.path(blob).exists());
        let queue = Arc::new(Mutex::new(VecDeque::from_iter(self.those_that_fit(missing))));
        let threads = locked(&queue).len().min(CONNECTIONS);
        let start = |_| {
            let (this, queue) = (self.clone(), queue.clone());
            Task::start(move || {
                std::iter::from_fn(|| next(&queue)).try_for_each(|blob| this.body(&blob).map(drop))
            })
        };
        let tasks: Vec<_> = (0..threads).map(start).collect::<Result<_>>()?;
        tasks.into_iter().try_for_each(|task| task.finish(deadline))
    }

    pub fn discard(&self, blobs: &[Blob]) {
        blobs.iter().for_each(|blob| _ = fs::remove_file(self.path(blob)));
    }

    pub fn stop_fetching_ahead(&self) {
        locked(&self.ahead).clear();
    }

    fn those_that_fit(&self, blobs: impl IntoIterator<Item = Blob>) -> impl Iterator<Item = Blob> {
        let free =
            statvfs(&self.folder).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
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

fn next(queue: &Mutex<VecDeque<Blob>>) -> Option<Blob> {
    locked(queue).pop_front()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
