//! Keeps `publish` from giving a deployed blueprint a second bucket and a second key.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::{Location, bail_with, ensure_with, layout};

use super::Deployment;
use crate::codes;
use crate::gcp::buckets;
use crate::spec::Spec;
use crate::store::{Store, own_bucket};
use crate::text::{printable, shell_word};

pub fn refuse_folder(path: &Path) -> Result<()> {
    ensure_with!(
        super::groups(path).is_none(),
        codes::DEPLOYED_BY_TERRAFORM,
        "{} is a deployment, which `gcluster deploy` publishes; `bootpack stub` prints its script",
        path.display()
    );
    Ok(())
}

/// Fails if Terraform publishes this module of a blueprint. It looks for the deployment's folder
/// where `gcluster` puts it, and with `may_ask_google` for the bucket that Terraform has made.
pub fn refuse_if_deployed(spec: &Spec, may_ask_google: bool) -> Result<()> {
    let (Some(id), Some(blueprint)) = (&spec.review.module, &spec.file) else { return Ok(()) };
    let starts = [Path::new(""), blueprint.parent().unwrap_or(blueprint)];
    let folders = starts.map(|start| start.join(&spec.key.deployment));
    let (found, folder) =
        match folders.iter().find_map(|folder| Some((in_state(folder, spec)?, folder))) {
            Some((found, folder)) => (Some(found), folder.to_string_lossy()),
            None if may_ask_google => (in_terraform_s_bucket(spec), "DEPLOYMENT_FOLDER".into()),
            None => return Ok(()),
        };
    let Some(found) = found else { return Ok(()) };
    let blueprint = blueprint.to_string_lossy();
    let message = format!(
        "Terraform has deployed this module, to {found}, and `publish` would sign it with another \
         key. To publish an edit, run `gcluster deploy -w {}`. Then `bootpack stub {} --module {}` \
         prints its script. For a separate copy, pass --store",
        shell_word(&blueprint),
        shell_word(&folder),
        shell_word(id)
    );
    bail_with!(codes::DEPLOYED_BY_TERRAFORM, "{}", printable(&message))
}

fn in_state(folder: &Path, spec: &Spec) -> Option<Location> {
    let mut modules = Deployment::find(folder).ok()??.modules.into_iter();
    let same = modules.find(|module| {
        module.key().store_folder() == spec.key.store_folder()
            && module.project() == spec.publishing.project_id.as_deref()
    });
    same.map(|module| module.folder)
}

/// An error here would also stop the publishing, which explains it better.
fn in_terraform_s_bucket(spec: &Spec) -> Option<Location> {
    let settings = &spec.publishing;
    let project = settings.project_id.as_ref().filter(|_| settings.gcs_bucket_path.is_none())?;
    let own = own_bucket::default_store(settings).ok()?;
    let found = buckets::list(project, &own_bucket::name_prefix(&spec.key.deployment)).ok()?;
    let stores = (found.into_iter())
        .filter(|bucket| !bucket.labels.contains_key(own_bucket::CREATED_LABEL))
        .map(|bucket| Location::Bucket { bucket: bucket.name, path: String::new() });
    let has_bundles = |folder: &Location| {
        let bundles = Store::open(folder).and_then(|store| store.folders(layout::BUNDLES));
        bundles.is_ok_and(|bundles| !bundles.is_empty())
    };
    stores
        .filter(|store| *store != own)
        .map(|store| store.join(&spec.key.store_folder()))
        .find(has_bundles)
}
