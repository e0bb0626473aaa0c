//! Verified manifests and blobs, from the cache where possible and else from the source.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use anyhow::Result;
use bootpack_bundle::{
    Blob, Digest, ManifestError, Pins, Verified, VerifyError, layout, limits, locked, verify,
};
use bootpack_runners::codes::NEWER_FORMAT;

use super::cache::{self, BLOB, MANIFEST, SIGNATURE};
use super::download::{download, explain, read};
use super::interface::Source;
use crate::deadline::{Deadline, Task};
use crate::net::{Effort, Fault, Kind, Retry};
use crate::{files, paths};

pub struct VerifiedSource {
    source: Box<dyn Source>,
    /// The blobs that the cache has room for. Each lock is held while its blob is being fetched,
    /// so that a step waits for a prefetch that is under way.
    admitted: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    /// Those of them that leave the cache once their step has them.
    passing: Mutex<HashSet<Digest>>,
    downloads: Mutex<u64>,
    downloaded: Condvar,
    cache_grew: AtomicBool,
}

impl VerifiedSource {
    pub(super) fn new(source: Box<dyn Source>) -> Self {
        // Without a cache, everything comes from the source.
        let _ = files::private_folder(paths::CACHE);
        let (admitted, passing, downloads, downloaded, cache_grew) = Default::default();
        Self { source, admitted, passing, downloads, downloaded, cache_grew }
    }

    pub fn bundle(&self, pins: &Pins) -> Result<Verified> {
        let (digest, source) = (&pins.manifest, &*self.source);
        let from_stub = read_both(digest, cache::take_from_stub);
        if let Some([manifest, signature]) = read_both(digest, cache::read)
            && let Ok(verified) = verify(&manifest, &signature, pins)
        {
            return Ok(verified);
        }
        if let Some([manifest, signature]) = from_stub
            && let Ok(verified) = self.verify_and_keep(&manifest, &signature, pins)
        {
            return Ok(verified);
        }
        let effort = Effort::Until(Deadline::NONE);
        let url = source.url(&format!("{}/{digest}", layout::BUNDLES));
        let mut retry = Retry::new(&url, effort);
        loop {
            let (manifest, signature) = thread::scope(|scope| {
                let signature = scope.spawn(|| {
                    read(source, &layout::signature(digest), limits::SIGNATURE_BYTES, effort)
                });
                let manifest =
                    read(source, &layout::manifest(digest), limits::MANIFEST_BYTES, effort);
                anyhow::Ok((manifest?, signature.join().expect("the other thread panicked")?))
            })?;
            let error = match self.verify_and_keep(&manifest, &signature, pins) {
                Ok(verified) => return Ok(verified),
                Err(error) => error,
            };
            let object = error.object(digest);
            let kind = match error {
                VerifyError::Manifest(ManifestError::UnknownFormat(_)) => {
                    return Err(NEWER_FORMAT.wrap(error.into(), source.cannot_read(&object)));
                }
                // These are the signed bytes, so fetching them again cannot help.
                VerifyError::Manifest(_) => Kind::Final,
                _ => Kind::Damaged,
            };
            retry
                .pause_after(kind.because(&error))
                .map_err(|fault| explain(source, &object, fault))?;
        }
    }

    fn verify_and_keep(
        &self,
        manifest: &[u8],
        signature: &[u8],
        pins: &Pins,
    ) -> Result<Verified, VerifyError> {
        let verified = verify(manifest, signature, pins)?;
        self.cache_grew.store(true, Ordering::Relaxed);
        for (kind, bytes) in [(MANIFEST, manifest), (SIGNATURE, signature)] {
            let _ = cache::write(&cache::entry(&pins.manifest, kind), |mut file| {
                file.write_all(bytes).map_err(|it| Kind::Local.because(it))
            });
        }
        Ok(verified)
    }

    /// Fills an empty file with a blob.
    pub fn fetch(self: &Arc<Self>, blob: &Blob, file: &File, deadline: Deadline) -> Result<()> {
        self.fill(blob, file, deadline)?;
        if locked(&self.passing).remove(&blob.sha256) {
            self.dismiss(&blob.sha256);
        }
        Ok(())
    }

    fn fill(self: &Arc<Self>, blob: &Blob, mut file: &File, deadline: Deadline) -> Result<()> {
        if let Some(bytes) = cache::blob(blob) {
            return Ok(file.write_all(&bytes)?);
        }
        let (this, blob, mut file) = (self.clone(), blob.clone(), file.try_clone()?);
        let work = move || {
            let effort = Effort::Until(deadline);
            let mut found = None;
            let cached = this.fill_cache(&blob, effort, || {
                found = cache::blob(&blob);
                found.is_some()
            });
            let fetched = match cached.map(|()| found.or_else(|| cache::blob(&blob))) {
                Ok(Some(bytes)) => return Ok(file.write_all(&bytes)?),
                Err(fault) if fault.kind != Kind::Local => Err(fault),
                _ => this.download(&blob, &file, effort),
            };
            fetched.map_err(|fault| explain(&*this.source, &layout::blob(&blob.sha256), fault))
        };
        Task::start(work)?.finish(deadline)
    }

    /// Makes sure that the small blobs are in the cache, for an image.
    pub fn warm(&self, blobs: &[&Blob]) -> Result<()> {
        let lasting = cache::choose(blobs, 0).lasting;
        self.admit(&lasting, &[]);
        lasting.into_iter().try_for_each(|blob| {
            (self.fill_cache(blob, Effort::Until(Deadline::NONE), || cache::blob(blob).is_some()))
                .map_err(|fault| explain(&*self.source, &layout::blob(&blob.sha256), fault))
        })
    }

    pub fn trim_cache(&self, in_use: &Digest) {
        locked(&self.passing).drain().for_each(|unused| self.dismiss(&unused));
        if self.cache_grew.swap(false, Ordering::Relaxed) {
            cache::trim(in_use);
        }
    }

    /// Lets blobs that [`cache::choose`] has picked into the cache.
    pub(super) fn admit(&self, lasting: &[&Blob], passing: &[&Blob]) {
        let mut to_dismiss = locked(&self.passing);
        to_dismiss.extend(passing.iter().map(|blob| blob.sha256));
        lasting.iter().for_each(|blob| _ = to_dismiss.remove(&blob.sha256));
        let mut admitted = locked(&self.admitted);
        lasting.iter().chain(passing).for_each(|blob| _ = admitted.entry(blob.sha256).or_default());
    }

    fn dismiss(&self, blob: &Digest) {
        locked(&self.admitted).remove(blob);
        files::remove_all([cache::entry(blob, BLOB)]);
    }

    /// Does nothing for a blob that was not admitted.
    pub(super) fn fill_cache(
        &self,
        blob: &Blob,
        effort: Effort,
        is_there: impl FnOnce() -> bool,
    ) -> Result<(), Fault> {
        let Some(lock) = locked(&self.admitted).get(&blob.sha256).cloned() else { return Ok(()) };
        let _held = locked(&lock);
        if is_there() {
            return Ok(());
        }
        self.cache_grew.store(true, Ordering::Relaxed);
        cache::write(&cache::entry(&blob.sha256, BLOB), |file| self.download(blob, file, effort))
    }

    fn download(&self, blob: &Blob, file: &File, effort: Effort) -> Result<(), Fault> {
        download(&*self.source, blob, file, effort)?;
        *locked(&self.downloads) += 1;
        self.downloaded.notify_all();
        Ok(())
    }

    /// Returns once another download has succeeded, which may be never.
    pub(super) fn await_next_download(&self) {
        let downloads = locked(&self.downloads);
        let so_far = *downloads;
        drop(self.downloaded.wait_while(downloads, |now| *now == so_far));
    }
}

/// A bundle's manifest and signature, as `read` finds them in the cache's folder.
fn read_both(digest: &Digest, read: fn(&Path, u64) -> Option<Vec<u8>>) -> Option<[Vec<u8>; 2]> {
    let manifest = read(&cache::entry(digest, MANIFEST), limits::MANIFEST_BYTES);
    let signature = read(&cache::entry(digest, SIGNATURE), limits::SIGNATURE_BYTES);
    Some([manifest?, signature?])
}
