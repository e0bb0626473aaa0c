//! Putting a compiled bundle in a store, and letting its viewers in.

mod private_keys;
mod progress;
mod upload;

use std::fs;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Location, ensure_with};
pub use private_keys::{PRIVATE_KEY_PATTERN, refuse_public_keys};
use serde::Serialize;
pub use upload::{Comparison, Uploaded, upload};

use crate::codes;
use crate::compile::Compiled;
use crate::console::{note, print_to_stderr, warning};
use crate::gcp::{buckets, none_on};
use crate::signing::Signer;
use crate::spec::Publishing;
use crate::store::Store;
use crate::store::viewers::{self, Changes};
use crate::store::{locks, own_bucket};
use crate::text::listed;

const RELOCK_FAILED: &str =
    "the name is still locked, but some holds may be missing until `bootpack lock` is run";

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The store is the spec's own bucket, which may not exist yet.
    pub own_bucket: bool,
    /// Publish through a lock, and extend it to what is new.
    pub relock: bool,
    /// The module itself removes the viewers that have left its list.
    pub by_terraform: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Published {
    pub bucket_created: bool,
    pub viewers_added: Vec<String>,
    pub viewers_removed: Vec<String>,
    #[serde(flatten)]
    pub objects: Uploaded,
}

/// Everything that must be done before the stub may be used: bucket, viewers and objects.
pub fn publish(
    bundle: &Compiled,
    settings: &Publishing,
    signer: &Signer,
    options: Options,
) -> Result<Published> {
    let store = Store::open(&bundle.folder)?;
    let mut published = Published::default();
    let Location::Bucket { bucket, .. } = &bundle.folder else {
        if !settings.bucket_viewers.is_empty() {
            warning!("bucket_viewers has no effect on a store that is a folder");
        }
        let comparison = Comparison::new(&store, bundle)?;
        published.objects = upload_or_relock(&store, comparison, signer, options)?;
        return Ok(published);
    };
    refuse_public_keys(bundle, &settings.bucket_viewers)?;
    published.bucket_created = options.own_bucket && own_bucket::ensure(settings)?;
    refuse_requester_pays(bucket)?;
    let comparison = Comparison::new(&store, bundle)?;
    if !options.relock {
        comparison.check_lock()?;
    }
    // Before the upload, so that nobody who has left the list gets the new bundle.
    let changes = set_viewers(bucket, &bundle.folder, &settings.bucket_viewers, options)
        .with_context(|| format!("cannot set the bucket_viewers of gs://{bucket}"))?;
    report_removals(&changes);
    published.viewers_added = changes.added;
    published.viewers_removed = changes.removed;
    if private_keys::public_member(&settings.bucket_viewers).is_none() {
        let readers = buckets::all_members(bucket);
        let readers = readers.with_context(|| format!("cannot read the bucket gs://{bucket}"))?;
        let readers = readers.unwrap_or_default();
        refuse_public_keys(bundle, &readers)?;
        if let Some(public) = private_keys::public_member(&readers) {
            warning!(
                "{public} has a role on gs://{bucket}, though bucket_viewers does not list it"
            );
        }
    }
    published.objects = upload_or_relock(&store, comparison, signer, options)?;
    Ok(published)
}

fn set_viewers(
    bucket: &str,
    folder: &Location,
    wanted: &[String],
    options: Options,
) -> Result<Changes> {
    if !options.by_terraform {
        return viewers::set_for_name(folder, wanted, options.own_bucket);
    }
    let added = if wanted.is_empty() { Vec::new() } else { buckets::add_viewers(bucket, wanted)? };
    Ok(Changes { added, ..Changes::default() })
}

fn report_removals(changes: &Changes) {
    if !changes.removed.is_empty() {
        note!("Removed as viewers, which can take minutes to hold: {}", listed(&changes.removed));
    }
    if !changes.listed_elsewhere.is_empty() {
        let members = listed(&changes.listed_elsewhere);
        warning!("another name in the store still has these in its bucket_viewers: {members}");
    }
}

/// The project's owner can write to such a bucket, and would learn of the problem only from VMs
/// that fail. Anyone else is refused by Cloud Storage itself.
fn refuse_requester_pays(bucket: &str) -> Result<()> {
    let found = buckets::describe(bucket).or_else(|error| none_on(403, error));
    let found = found.with_context(|| format!("cannot read the bucket gs://{bucket}"))?;
    ensure_with!(
        !found.is_some_and(|it| it.billing.requester_pays),
        codes::REQUESTER_PAYS,
        "gs://{bucket} has Requester Pays on, so VMs could not read it: turn that off, or use \
         another bucket"
    );
    Ok(())
}

fn upload_or_relock(
    store: &Store,
    comparison: Comparison,
    signer: &Signer,
    options: Options,
) -> Result<Uploaded> {
    let Some(lock) = comparison.lock.clone().filter(|_| options.relock) else {
        if options.relock {
            warning!("{} is not locked, and --relock leaves it so", store.show(""));
        }
        return comparison.upload(signer);
    };
    let uploaded = comparison.upload_despite_lock(signer);
    match (uploaded, locks::lock(store, &lock)) {
        (Ok(uploaded), Ok(locked)) => {
            print_to_stderr(locked);
            Ok(uploaded)
        }
        (Ok(_), Err(error)) => Err(error.context(RELOCK_FAILED)),
        (Err(error), Ok(_)) => Err(error.context("the publish failed, and the lock is in place")),
        (Err(error), Err(_)) => Err(error.context(RELOCK_FAILED)),
    }
}

/// Writes the stub to the spec's `debug_file`, if it has one.
pub fn write_debug_file(settings: &Publishing, stub: &str) -> Result<()> {
    let Some(path) = &settings.debug_file else { return Ok(()) };
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(path, stub));
    written
        .with_code(codes::LOCAL_FILE, || format!("cannot write the debug_file {}", path.display()))
}
