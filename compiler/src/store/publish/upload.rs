//! Bringing a store up to date with a compiled bundle.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{bail_with, envelope, layout, limits};
use serde::Serialize;

use super::progress::Progress;
use crate::codes;
use crate::compile::Compiled;
use crate::gcp::{ApiError, until_some};
use crate::lower::sources::PackedBlob;
use crate::parallel;
use crate::signing::Signer;
use crate::store::locks::Lock;
use crate::store::{Entry, Store, THREADS};

/// How a store differs from what a bundle needs.
pub struct Comparison<'a> {
    store: &'a Store,
    bundle: &'a Compiled,
    /// In the order of upload.
    lacking: Vec<Wanted>,
    /// The names of the objects that are there and right.
    intact: Vec<String>,
    matches: Matches,
    pub lock: Option<Lock>,
}

type Matches = fn(&Store, &Entry, &PackedBlob) -> Result<bool>;

/// An object that the bundle needs.
struct Wanted {
    name: String,
    /// None for the signature, where any that verifies will do.
    source: Option<PackedBlob>,
    /// What the store has under that name, right or wrong.
    stored: Option<Entry>,
}

#[derive(Debug, Default, Serialize)]
pub struct Uploaded {
    pub created: Vec<String>,
    pub repaired: Vec<String>,
    pub unchanged: usize,
    pub bytes: u64,
}

/// Uploads what the store, opened at the bundle's folder, lacks. Refuses while it is locked.
pub fn upload(store: &Store, bundle: &Compiled, signer: &Signer) -> Result<Uploaded> {
    Comparison::new(store, bundle)?.upload(signer)
}

impl<'a> Comparison<'a> {
    /// Only reads.
    pub fn new(store: &'a Store, bundle: &'a Compiled) -> Result<Self> {
        Self::by(Store::matches, store, bundle, bundle.recorded.fetch()?)
    }

    /// Downloads no blob, and so can miss a change that was made to keep an object's CRC.
    pub fn by_metadata(store: &'a Store, bundle: &'a Compiled) -> Result<Self> {
        Self::by(Store::seems_to_match, store, bundle, bundle.recorded.cached())
    }

    /// A recorded body that is not among `bodies` is compared by its size, and cannot be uploaded.
    fn by(
        matches: Matches,
        store: &'a Store,
        bundle: &'a Compiled,
        bodies: Vec<PackedBlob>,
    ) -> Result<Self> {
        let stored: HashMap<_, _> =
            store.list("")?.into_iter().map(|entry| (entry.name.clone(), entry)).collect();
        let lock = if stored.contains_key(layout::LOCK) { Lock::read(store)? } else { None };
        let mut seen = HashSet::new();
        let blobs =
            bundle.blobs.iter().chain(&bodies).filter(|packed| seen.insert(packed.blob.sha256));
        let blobs = blobs.map(|packed| (layout::blob(&packed.blob.sha256), Some(packed.clone())));
        let files = [
            (layout::stub(&bundle.digest), Some(PackedBlob::of_bytes(bundle.stub.clone()))),
            (layout::signature(&bundle.digest), None),
            (
                layout::manifest(&bundle.digest),
                Some(PackedBlob::of_bytes(bundle.manifest_bytes.clone())),
            ),
        ];
        let object = |(name, source)| Wanted { stored: stored.get(&name).cloned(), name, source };
        let note = bundle
            .note
            .iter()
            .map(|it| (layout::note(&bundle.digest, &it.blob.sha256), Some(it.clone())));
        let wanted: Vec<_> = blobs.chain(note).chain(files).map(object).collect();
        let mut comparison =
            Self { store, bundle, lacking: Vec::new(), intact: Vec::new(), matches, lock };
        let intact = parallel::try_map(&wanted, THREADS, |object| match &object.stored {
            Some(entry) => comparison.is_intact(object, entry),
            None => Ok(false),
        })?;
        for (object, is_intact) in wanted.into_iter().zip(intact) {
            if is_intact {
                comparison.intact.push(object.name)
            } else {
                comparison.lacking.push(object)
            }
        }
        for blob in bundle.recorded.blobs().filter(|blob| !seen.contains(&blob.sha256)) {
            let body = object((layout::blob(&blob.sha256), None));
            if body.stored.as_ref().is_none_or(|entry| entry.size != blob.size) {
                comparison.lacking.push(body);
            }
        }
        Ok(comparison)
    }

    /// The objects that VMs need, and that are missing or have the wrong content. An archive is
    /// stored too, but only for the next publish.
    pub fn lacking(&self) -> Vec<&str> {
        let blobs = self.bundle.manifest.blobs();
        let needed: HashSet<_> = blobs.iter().map(|blob| layout::blob(&blob.sha256)).collect();
        let names = self.lacking.iter().map(|object| object.name.as_str());
        names.filter(|name| !name.starts_with(layout::BLOBS) || needed.contains(*name)).collect()
    }

    /// Fails, with the lock's reason, if there is both a lock and something to upload.
    pub fn check_lock(&self) -> Result<()> {
        self.lock.iter().filter(|_| !self.lacking.is_empty()).try_for_each(|it| self.refuse(it))
    }

    pub fn upload(self, signer: &Signer) -> Result<Uploaded> {
        self.check_lock()?;
        self.write_all(signer, false)
    }

    /// Lifts only the holds that the lock put on objects in need of repair. The caller must then
    /// lock again, whatever the result.
    pub fn upload_despite_lock(self, signer: &Signer) -> Result<Uploaded> {
        for object in self.lacking.iter().filter(|object| object.stored.is_some()) {
            if self.lock.as_ref().is_some_and(|lock| lock.holds.contains(&object.name)) {
                self.store.set_hold(&object.name, false)?;
            }
        }
        self.write_all(signer, true)
    }

    fn refuse(&self, lock: &Lock) -> Result<()> {
        bail_with!(
            codes::NAME_LOCKED,
            "{} is {lock}\nTo publish all the same and keep the lock, use `bootpack publish \
             --relock`. To lift it, use `bootpack unlock`.",
            self.store.show("")
        )
    }

    fn write_all(&self, signer: &Signer, despite_lock: bool) -> Result<Uploaded> {
        let sign = || self.bundle.sign(signer).map(PackedBlob::of_bytes);
        let work = self
            .lacking
            .iter()
            .map(|object| Ok((object, object.source.clone().map_or_else(sign, Ok)?)));
        let work: Vec<_> = work.collect::<Result<_>>()?;
        let progress = Progress::new(work.len());
        let write_one =
            |(object, source): &(&Wanted, PackedBlob)| self.write_one(object, source, &progress);
        let is_blob = |(object, _): &(&Wanted, PackedBlob)| object.name.starts_with(layout::BLOBS);
        let (blobs, files) = work.split_at(work.partition_point(is_blob));
        parallel::try_map(blobs, THREADS, write_one)?;
        let _exclusive = self.store.exclude_others()?;
        // Blobs can take long enough for someone to lock the name meanwhile.
        if !despite_lock && !work.is_empty() {
            Lock::read(self.store)?.iter().try_for_each(|lock| self.refuse(lock))?;
        }
        // The manifest goes last, so a bundle that has one is whole.
        files.iter().try_for_each(write_one)?;
        if !work.is_empty() {
            self.confirm(despite_lock)?;
        }

        let mut uploaded = Uploaded { unchanged: self.intact.len(), ..Uploaded::default() };
        for (Wanted { name, stored, .. }, source) in work {
            uploaded.bytes += source.blob.size;
            let list =
                if stored.is_some() { &mut uploaded.repaired } else { &mut uploaded.created };
            list.push(name.clone());
        }
        Ok(uploaded)
    }

    fn write_one(&self, object: &Wanted, source: &PackedBlob, progress: &Progress) -> Result<()> {
        let bar = progress.start(&object.name, source.blob.size);
        let mut old = object.stored.clone();
        let stored = until_some(|| {
            if self.store.write(&object.name, source, old.as_ref(), &bar).map_err(explain_hold)? {
                return Ok(Some(()));
            }
            // Another publisher got there first, or our own write did and its reply was lost.
            old = self.store.entry(&object.name)?;
            Ok(old.as_ref().map_or(Ok(false), |entry| self.is_intact(object, entry))?.then_some(()))
        })?;
        progress.finish(&bar);
        let shown = self.store.show(&object.name);
        stored.with_code(codes::STORE_CHANGED, || format!("{shown} keeps being overwritten"))
    }

    /// Fails if a `lock` or a `destroy` overtook the upload, so that no stub is given out for a
    /// bundle that a lock forbids or that cannot boot.
    fn confirm(&self, despite_lock: bool) -> Result<()> {
        let stored: HashSet<_> = self.store.list("")?.into_iter().map(|it| it.name).collect();
        if !despite_lock && stored.contains(layout::LOCK) {
            Lock::read(self.store)?.iter().try_for_each(|lock| self.refuse(lock))?;
        }
        let mut needed = self.intact.iter().chain(self.lacking.iter().map(|object| &object.name));
        let Some(gone) = needed.find(|name| !stored.contains(*name)) else { return Ok(()) };
        let gone = self.store.show(gone);
        bail_with!(codes::STORE_CHANGED, "{gone} was removed during the upload: publish again")
    }

    fn is_intact(&self, object: &Wanted, entry: &Entry) -> Result<bool> {
        if let Some(source) = &object.source {
            return (self.matches)(self.store, entry, source);
        }
        if entry.size > limits::SIGNATURE_BYTES {
            return Ok(false);
        }
        let signature = self.store.get(&entry.name, limits::SIGNATURE_BYTES)?.unwrap_or_default();
        let subjects = envelope::open(&signature, &self.bundle.manifest.signer);
        Ok(subjects.is_ok_and(|subjects| subjects == self.bundle.subjects()))
    }
}

fn explain_hold(error: anyhow::Error) -> anyhow::Error {
    if !error.downcast_ref().is_some_and(ApiError::is_hold) {
        return error;
    }
    error.context("an object needs repair, and is under a hold that no bootpack lock made")
}
