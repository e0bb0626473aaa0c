//! What the Terraform module asks of bootpack. The module and this code change together; users
//! call neither directly.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::{Location, ensure_with, path_segment};

use super::bundles::Bundles;
use super::query::Query;
use super::workspace;
use crate::console::{note, warning};
use crate::gcp::{buckets, status_of};
use crate::spec::{self, Severity};
use crate::store::locks::Lock;
use crate::store::publish::{self, Comparison, Options};
use crate::store::{Store, viewers};
use crate::{codes, lower};

pub type Answer = BTreeMap<&'static str, String>;

/// Needs no key, bucket or cloud, so that a first plan shows problems too.
pub fn check(query: &Query) -> Result<Answer> {
    let ours = env!("CARGO_PKG_VERSION");
    let series = |version: &'_ str| version.rsplit_once('.').map(|(series, _)| series.to_owned());
    ensure_with!(
        series(&query.version) == series(ours),
        codes::MODULE_MISMATCH,
        "the Terraform module is version {}, and the bootpack on PATH is {ours}: use the module \
         and the program of one release",
        query.version
    );
    let report = spec::check_module_settings(&query.settings, lower::remotes_of_tasks)?;
    Ok([("warnings", report.summary(Severity::Warning))].into())
}

/// Computes the stubs, and only reads the store.
pub fn stubs(query: &Query) -> Result<Answer> {
    let bundles = Bundles::compile(query, &query.settings)?;
    let main = bundles.main();
    if bundles.publishing.gcs_bucket_path.is_some() {
        workspace::save_token(&query.module_id, &query.token);
    }
    // A store that cannot be read yet is no reason to stop: publishing looks again.
    workspace::forget_lock(&main.folder);
    if let Ok(lock) = lock_of(&main.folder) {
        workspace::note_lock(&main.folder, lock.as_ref())?;
        if lock.is_some() {
            let store = Store::open(&main.folder)?;
            let all = bundles.distinct().iter();
            all.map(|bundle| Comparison::by_metadata(&store, bundle))
                .try_for_each(|it| it?.check_lock())?;
        }
    }
    Ok([
        ("startup_script", main.stub.clone()),
        ("by_role", serde_json::to_string(&bundles.stubs_by_role())?),
        ("steps", serde_json::to_string(&bundles.steps())?),
        ("digests", bundles.digests()),
        ("folder", main.folder.to_string()),
        ("signers", bundles.signer_fingerprints()),
        ("public_key", main.manifest.signer.to_pem()),
    ]
    .into())
}

/// Saves the settings for [`publish`]: a provisioner's environment holds only 128 KiB of them.
pub fn stage(query: &Query) -> Result<Answer> {
    let file = workspace::save_settings(&query.settings)?;
    Ok([("file", file.to_string_lossy().into_owned())].into())
}

pub fn publish(query: &Query) -> Result<()> {
    let bundles = Bundles::compile(query, &workspace::settings(Path::new(&query.file))?)?;
    ensure_with!(
        bundles.digests() == query.digests,
        codes::PLAN_OUTDATED,
        "a source file, the key or bootpack itself has changed since the plan: plan again"
    );
    let settings = &bundles.publishing;
    let options = Options { own_bucket: false, relock: false, by_terraform: true };
    if settings.gcs_bucket_path.is_some() {
        // Before any viewer is added, since one of them may be the public.
        for bundle in bundles.distinct() {
            publish::refuse_public_keys(bundle, &settings.bucket_viewers)?;
        }
        let folder = deployment_folder(&query.store, &bundles.main().manifest.bundle.deployment)?;
        viewers::set(&folder, &query.module_id, &settings.bucket_viewers)
            .with_context(|| format!("cannot set the bucket_viewers of {}", query.store))?;
    }
    for bundle in bundles.distinct() {
        publish::publish(bundle, settings, &bundles.signer, options)?;
        note!("Published bundle {} to {}", bundle.digest.short(), bundle.folder);
    }
    for arch in bundles.main().missing_architectures() {
        warning!("{arch} VMs cannot boot it: name a bootpack-vm in BOOTPACK_VM_BINARY");
    }
    publish::write_debug_file(settings, &bundles.main().stub)
}

/// What the store has lost since it was published.
pub fn audit(query: &Query) -> Result<Answer> {
    let bundles = Bundles::compile(query, &workspace::settings(Path::new(&query.file))?)?;
    let store = Store::open(&bundles.main().folder)?;
    let mut lacking = Vec::new();
    for bundle in bundles.distinct() {
        match Comparison::by_metadata(&store, bundle) {
            Ok(comparison) => {
                lacking.extend(comparison.lacking().into_iter().map(|name| store.show(name)))
            }
            // An error would also stand in the way of a destroy.
            Err(error) if status_of(&error) == Some(404) => lacking.push(store.show("")),
            Err(error) => return Err(error),
        }
    }
    lacking.sort();
    lacking.dedup();
    let wanted = &bundles.publishing.bucket_viewers;
    // Terraform itself watches the viewers of the module's own bucket.
    if let Some(Location::Bucket { bucket, .. }) = &bundles.publishing.gcs_bucket_path
        && !wanted.is_empty()
        && let Ok(present) = buckets::viewers(bucket)
    {
        let removed = wanted.iter().filter(|member| !buckets::includes(&present, member));
        lacking.extend(removed.map(|member| format!("the viewer {member}")));
    }
    Ok([("lacking", lacking.join("\n"))].into())
}

pub fn deployment_folder(store: &str, deployment: &str) -> Result<Location> {
    Ok(store.parse::<Location>()?.join(&path_segment(deployment)))
}

pub fn lock_of(folder: &Location) -> Result<Option<Lock>> {
    match Lock::read(&Store::open(folder)?) {
        Err(error) if status_of(&error) == Some(404) => Ok(None),
        result => result,
    }
}
