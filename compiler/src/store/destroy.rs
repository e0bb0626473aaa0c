//! Removing a name from its store.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result};
use bootpack_bundle::{Digest, Location, Manifest, bail_with, layout, limits};
use indicatif::HumanBytes;

use super::locks::Lock;
use crate::codes;
use crate::console::warning;
use crate::gcp::{buckets, none_on};
use crate::parallel;
use crate::store::own_bucket::CREATED_LABEL;
use crate::store::{Entry, Store, THREADS, is_bundle_object, viewers};
use crate::text::listed;

/// What `destroy` would remove.
pub struct Removal<'a> {
    store: &'a Store,
    pub objects: Vec<Entry>,
    /// The names of all bundle objects at the time of the plan.
    seen: HashSet<String>,
    /// Objects in the name's folder that bootpack did not put there.
    pub foreign: Vec<String>,
    /// The bucket, if bootpack made it. It is removed only if it ends up empty.
    pub bucket: Option<String>,
    /// The whole name goes, and so do the viewers that `publish` added for it.
    is_whole: bool,
}

impl<'a> Removal<'a> {
    /// Refuses a name that is locked or held, so that none is ever left half removed.
    pub fn plan(store: &'a Store) -> Result<Self> {
        refuse_if_locked(store)?;
        let listed_objects = store.list("").or_else(|error| none_on(404, error))?;
        let (objects, foreign): (Vec<_>, Vec<_>) =
            listed_objects.into_iter().partition(|object| is_bundle_object(&object.name));
        let held: Vec<_> = objects.iter().filter(|it| it.held).map(|it| &it.name).collect();
        if !held.is_empty() {
            bail_with!(
                codes::OBJECT_HELD,
                "{} has objects under a hold that no lock made: {}",
                store.show(""),
                listed(held)
            );
        }
        store.backend.check_removable(&objects)?;
        let bucket = match store.location() {
            Location::Bucket { bucket, .. } => {
                buckets::describe(bucket).or_else(|error| none_on(403, error))?
            }
            Location::Folder(_) => None,
        };
        let bucket = bucket.filter(|it| it.labels.contains_key(CREATED_LABEL)).map(|it| it.name);
        Ok(Self {
            store,
            seen: objects.iter().map(|object| object.name.clone()).collect(),
            objects,
            foreign: foreign.into_iter().map(|it| it.name).collect(),
            bucket,
            is_whole: true,
        })
    }

    /// Narrows the plan to the bundles of these signers, and the blobs that no other bundle needs.
    /// The bucket stays.
    pub fn only_signed_by(mut self, fingerprints: &[Digest]) -> Result<Self> {
        let (mut kept, mut has_own) = (HashSet::new(), false);
        for object in self.objects.iter().filter(|it| it.name.ends_with(layout::MANIFEST_FILE)) {
            let Some(bytes) = self.store.get(&object.name, limits::MANIFEST_BYTES)? else {
                continue;
            };
            let manifest = Manifest::parse(&bytes).with_context(|| {
                format!("cannot tell whose {} is", self.store.show(&object.name))
            })?;
            if fingerprints.contains(&manifest.signer.fingerprint()) {
                has_own = true;
                continue;
            }
            let folder = object.name.trim_end_matches(layout::MANIFEST_FILE);
            let files = [layout::MANIFEST_FILE, layout::STUB_FILE, layout::SIGNATURE_FILE];
            kept.extend(files.map(|file| format!("{folder}{file}")));
            kept.extend(manifest.blobs().iter().map(|blob| layout::blob(&blob.sha256)));
            kept.extend(manifest.origins().filter_map(|it| it.sha256.as_ref().map(layout::blob)));
        }
        self.objects.retain(|object| has_own && !kept.contains(&object.name));
        Ok(Self { bucket: None, is_whole: false, ..self })
    }

    /// Whether any bundle other than this one would be removed.
    pub fn includes_others_than(&self, bundle: &Digest) -> bool {
        let own = format!("{}/{bundle}/", layout::BUNDLES);
        let mut names = self.objects.iter().map(|object| &object.name);
        names.any(|name| name.starts_with(layout::BUNDLES) && !name.starts_with(&own))
    }

    /// Returns whether the bucket was removed too.
    pub fn remove(&self) -> Result<bool> {
        let _exclusive = self.store.exclude_others()?;
        self.store.backend.check_removable(&self.objects)?;
        // Manifests go first, so that a bundle that still has one is whole.
        let (manifests, rest): (Vec<_>, Vec<_>) =
            self.objects.iter().partition(|object| object.name.ends_with(layout::MANIFEST_FILE));
        for objects in [manifests, rest] {
            // The user may have taken long to confirm, and the deletions take time too.
            refuse_if_locked(self.store)?;
            self.refuse_if_published_since()?;
            parallel::try_map(&objects, THREADS, |object| self.store.delete(object))?;
        }
        self.refuse_if_published_since()?;
        if self.is_whole
            && let Err(error) = viewers::set_for_name(self.store.location(), &[], false)
        {
            warning!("the bucket_viewers that `publish` added keep their access: {error:#}");
        }
        let Some(bucket) = &self.bucket else { return Ok(false) };
        buckets::delete(bucket).with_context(|| format!("cannot delete the bucket gs://{bucket}"))
    }

    /// A new bundle shares blobs with those that are being removed.
    fn refuse_if_published_since(&self) -> Result<()> {
        let stored = self.store.list("").or_else(|error| none_on(404, error))?;
        let is_new = |it: &&Entry| is_bundle_object(&it.name) && !self.seen.contains(&it.name);
        let Some(new) = stored.iter().find(is_new) else { return Ok(()) };
        bail_with!(
            codes::STORE_CHANGED,
            "{} was published meanwhile: run `bootpack destroy` again to remove it too, or publish \
             again to be sure that its bundle is whole",
            self.store.show(&new.name)
        )
    }
}

fn refuse_if_locked(store: &Store) -> Result<()> {
    match Lock::read(store)? {
        Some(lock) => {
            bail_with!(
                codes::NAME_LOCKED,
                "{} is {lock}\nTo lift the lock, use `bootpack unlock`.",
                store.show("")
            )
        }
        None => Ok(()),
    }
}

impl fmt::Display for Removal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "To remove from {}:", self.store.show(""))?;
        for Entry { name, size, created, .. } in &self.objects {
            writeln!(f, "  {created:.0}  {:>10}  {name}", HumanBytes(*size).to_string())?;
        }
        if let Some(bucket) = &self.bucket {
            writeln!(f, "  the bucket gs://{bucket}, if nothing else is in it")?;
        }
        if !self.foreign.is_empty() {
            writeln!(f, "To keep, as bootpack did not put them there: {}", listed(&self.foreign))?;
        }
        writeln!(f, "No startup script of this name will boot a new VM afterwards, in any role.")
    }
}
