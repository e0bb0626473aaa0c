//! Verified manifests and blobs, from the disk where possible and else from the store.
//!
//! Entries are checked whenever they are used, so none needs a sync or can do harm.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::SystemTime;

use anyhow::Result;
use bootpack_bundle::{Blob, Digest, Location, Manifest, Pins, Proxy, Verified, VerifyError};
use bootpack_bundle::{layout, limits, verify};

use super::Metadata;
use super::endpoint::CONNECTIONS;
use super::retry::{Effort, Fault, Kind, Retry};
use super::store::Store;
use crate::halt::{Deadline, Task};
use crate::paths;

const LARGEST_BLOB: u64 = 16 << 20;
const BUDGET: u64 = 512 << 20;
/// Each is a few MiB, and an older stub may still be in use.
const BINARIES_BUDGET: u64 = 32 << 20;

pub fn is_cacheable(blob: &Blob) -> bool {
    blob.size <= LARGEST_BLOB
}

/// For looking at, not for running: only its digest is checked.
pub fn cached_manifest(digest: &Digest) -> Option<Manifest> {
    let bytes = read(&entry(digest, "manifest"), limits::MANIFEST_BYTES)?;
    Manifest::parse(&bytes).ok().filter(|_| Digest::of(&bytes) == *digest)
}

pub struct Library {
    store: Store,
    /// Held while a blob is being fetched, so that a step waits for a prefetch under way.
    fetching: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    grew: AtomicBool,
}

impl Library {
    pub fn new(
        store: Location,
        metadata: Option<Arc<Metadata>>,
        proxy: Option<&Proxy>,
    ) -> Arc<Self> {
        // Without a cache, everything comes from the store.
        let _ = paths::private_folder(paths::CACHE);
        let store = Store::new(store, metadata, proxy);
        Arc::new(Self { store, fetching: Mutex::default(), grew: AtomicBool::new(false) })
    }

    pub fn bundle(&self, pins: &Pins) -> Result<Verified> {
        let digest = &pins.manifest;
        let entries = [entry(digest, "manifest"), entry(digest, "signature")];
        if let Some(manifest) = read(&entries[0], limits::MANIFEST_BYTES)
            && let Some(signature) = read(&entries[1], limits::SIGNATURE_BYTES)
            && let Ok(verified) = verify(&manifest, &signature, pins)
        {
            return Ok(verified);
        }
        let effort = Effort::Until(Deadline::NONE);
        let url = self.store.url(&format!("{}/{digest}", layout::BUNDLES));
        let mut retry = Retry::new(&url, effort);
        loop {
            let (manifest, signature) = thread::scope(|scope| {
                let signature = scope.spawn(|| {
                    self.store.read(&layout::signature(digest), limits::SIGNATURE_BYTES, effort)
                });
                let manifest =
                    self.store.read(&layout::manifest(digest), limits::MANIFEST_BYTES, effort);
                anyhow::Ok((manifest?, signature.join().expect("a panic ends the process")?))
            })?;
            let error = match verify(&manifest, &signature, pins) {
                Ok(verified) => {
                    for (entry, bytes) in entries.iter().zip([manifest, signature]) {
                        let _ = self.keep(entry, |mut file| file.write_all(&bytes).map_err(local));
                    }
                    return Ok(verified);
                }
                Err(error) => error,
            };
            let is_genuine = matches!(error, VerifyError::Manifest(_));
            let fault = if is_genuine { Kind::Final } else { Kind::Damaged }.because(&error);
            retry
                .pause_after(fault)
                .map_err(|fault| self.store.explain(&error.object(digest), fault))?;
        }
    }

    /// Fills an empty file with a blob.
    pub fn fetch(self: &Arc<Self>, blob: &Blob, mut file: &File, deadline: Deadline) -> Result<()> {
        if let Some(bytes) = cached_blob(blob) {
            return Ok(file.write_all(&bytes)?);
        }
        let (library, blob, mut file) = (self.clone(), blob.clone(), file.try_clone()?);
        let work = move || {
            let effort = Effort::Until(deadline);
            let fetched = match library.through_cache(&blob, effort) {
                Ok(Some(bytes)) => return Ok(file.write_all(&bytes)?),
                Err(fault) if fault.kind != Kind::Local => Err(fault),
                _ => library.store.download(&blob, &file, effort),
            };
            fetched.map_err(|fault| library.store.explain(&layout::blob(&blob.sha256), fault))
        };
        Task::start(work)?.finish(deadline)
    }

    fn through_cache(&self, blob: &Blob, effort: Effort) -> Result<Option<Vec<u8>>, Fault> {
        if !is_cacheable(blob) {
            return Ok(None);
        }
        self.fill(blob, effort, || cached_blob(blob).is_some())?;
        Ok(cached_blob(blob))
    }

    fn fill(&self, blob: &Blob, effort: Effort, is_there: impl Fn() -> bool) -> Result<(), Fault> {
        let turn = (self.fetching.lock().unwrap_or_else(PoisonError::into_inner))
            .entry(blob.sha256)
            .or_default()
            .clone();
        let _held = turn.lock();
        if is_there() {
            return Ok(());
        }
        self.keep(&entry(&blob.sha256, "blob"), |file| self.store.download(blob, file, effort))
    }

    fn keep(
        &self,
        entry: &Path,
        fill: impl FnOnce(&File) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.grew.store(true, Ordering::Relaxed);
        let draft = entry.with_extension(format!("{:x}.part", fastrand::u64(..)));
        let file = File::create_new(&draft).map_err(local)?;
        let kept = fill(&file).and_then(|()| fs::rename(&draft, entry).map_err(local));
        kept.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Starts to fetch small blobs, in order. Trouble is left for the step that needs one.
    pub fn prefetch<'a>(self: &Arc<Self>, blobs: impl Iterator<Item = (PathBuf, &'a Blob)>) {
        let is_cached = |blob: &Blob| entry(&blob.sha256, "blob").exists();
        let mut fits = budget();
        let wanted = blobs.filter(|(_, blob)| fits(blob) && !is_cached(blob));
        let queue: Arc<[_]> = wanted.map(|(path, blob)| (path, blob.clone())).collect();
        let next = Arc::new(AtomicUsize::new(0));
        for _ in 0..queue.len().min(CONNECTIONS) {
            let (library, queue, next) = (self.clone(), queue.clone(), next.clone());
            let _ = thread::Builder::new().spawn(move || {
                while let Some((path, blob)) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let seems_in_place = path.is_absolute()
                        && path.metadata().is_ok_and(|found| found.len() == blob.size);
                    if !seems_in_place
                        && library.fill(blob, Effort::OneTry, || is_cached(blob)).is_err()
                    {
                        return;
                    }
                }
            });
        }
    }

    /// Makes sure that the small blobs are in the cache, for an image.
    pub fn warm<'a>(&self, blobs: impl Iterator<Item = &'a Blob>) -> Result<()> {
        let mut fits = budget();
        blobs.filter(|blob| fits(blob)).try_for_each(|blob| {
            (self.fill(blob, Effort::Until(Deadline::NONE), || cached_blob(blob).is_some()))
                .map_err(|fault| self.store.explain(&layout::blob(&blob.sha256), fault))
        })
    }

    /// Drops the entries that were used longest ago.
    pub fn trim(&self, in_use: &Digest) {
        if self.grew.swap(false, Ordering::Relaxed) {
            for kind in ["manifest", "signature"] {
                let _ = File::open(entry(in_use, kind))
                    .and_then(|file| file.set_modified(SystemTime::now()));
            }
            paths::trim(paths::entries(paths::CACHE), BUDGET);
            let own = std::env::current_exe().ok();
            let others = paths::entries(paths::BINARIES).filter(|path| Some(path) != own.as_ref());
            paths::trim(others, BINARIES_BUDGET);
        }
    }
}

/// Admits the first small blobs, each once, leaving half of the cache to other bundles.
fn budget() -> impl FnMut(&Blob) -> bool {
    let (mut seen, mut total) = (HashSet::new(), 0);
    move |blob| {
        let is_new = is_cacheable(blob) && seen.insert(blob.sha256);
        total += if is_new { blob.size } else { 0 };
        is_new && total <= BUDGET / 2
    }
}

fn local(error: std::io::Error) -> Fault {
    Kind::Local.because(error)
}

fn entry(digest: &Digest, kind: &str) -> PathBuf {
    format!("{}/{digest}.{kind}", paths::CACHE).into()
}

fn read(entry: &Path, limit: u64) -> Option<Vec<u8>> {
    let file = File::open(entry).ok()?;
    let size = file.metadata().ok()?.len();
    let mut bytes = Vec::with_capacity(size.min(limit) as usize + 1);
    (&file).take(limit + 1).read_to_end(&mut bytes).ok()?;
    let _ = file.set_modified(SystemTime::now());
    Some(bytes)
}

fn cached_blob(blob: &Blob) -> Option<Vec<u8>> {
    let bytes = is_cacheable(blob).then(|| read(&entry(&blob.sha256, "blob"), blob.size))??;
    (Digest::of(&bytes) == blob.sha256).then_some(bytes)
}
