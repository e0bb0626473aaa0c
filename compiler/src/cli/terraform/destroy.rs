//! What the module does when Terraform destroys it.
//!
//! Terraform gives a destroy provisioner no provider's token. These calls use the token that the
//! last plan saved, and the user's own credentials if that has expired.

use anyhow::{Context, Result};
use bootpack_bundle::{Digest, bail_with, path_segment};

use super::operations::{deployment_folder, lock_of};
use super::query::Query;
use super::workspace;
use crate::codes;
use crate::console::{note, warning};
use crate::gcp::{self, status_of};
use crate::store::destroy::Removal;
use crate::store::{Store, viewers};
use crate::text::count;

/// Where the store cannot be read, what the last plan saw has to do.
pub fn refuse_if_locked(query: &Query) -> Result<()> {
    let folder =
        deployment_folder(&query.store, &query.deployment)?.join(&path_segment(&query.name));
    let lock = lock_of(&folder).or_else(|error| {
        workspace::noted_lock(&folder)
            .ok_or(error)
            .with_context(|| format!("cannot tell whether {folder} is locked"))
    })?;
    let Some(lock) = lock else { return Ok(()) };
    bail_with!(
        codes::NAME_LOCKED,
        "{folder} is {lock}\nTo destroy it, first use `bootpack unlock`."
    )
}

/// Removes what the module signed from a bucket that is not its own. Terraform does not know these
/// objects, so it could not destroy a bucket that still held them.
pub fn remove_bundles(query: &Query) -> Result<()> {
    if query.signers.is_empty() {
        return Ok(());
    }
    let signers: Vec<Digest> =
        query.signers.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    let folder =
        deployment_folder(&query.store, &query.deployment)?.join(&path_segment(&query.name));
    use_saved_token(query);
    let store = Store::open(&folder)?;
    let removed = Removal::plan(&store).and_then(|plan| {
        let plan = plan.only_signed_by(&signers)?;
        plan.remove()?;
        note!("Removed {} from {folder}", count(plan.objects.len(), "object"));
        Ok(())
    });
    warn_if_not_allowed(
        removed,
        &format!("the bundles stay; to remove them, run `bootpack destroy {folder}`"),
    )
}

pub fn remove_viewers(query: &Query) -> Result<()> {
    if query.store.is_empty() {
        return Ok(());
    }
    use_saved_token(query);
    let removed =
        viewers::set(&deployment_folder(&query.store, &query.deployment)?, &query.module_id, &[]);
    workspace::forget_token(&query.module_id);
    warn_if_not_allowed(removed, "any bucket_viewers that the module added keep their access")
}

fn use_saved_token(query: &Query) {
    if let Some(token) = workspace::saved_token(&query.module_id) {
        gcp::use_provider_token(token);
    }
}

/// Missing rights must not make a deployment impossible to destroy, and neither must a bucket that
/// is gone already.
fn warn_if_not_allowed(result: Result<()>, consequence: &str) -> Result<()> {
    let Err(error) = result else { return Ok(()) };
    let tolerated = [codes::NO_CREDENTIALS, codes::PERMISSION_DENIED, codes::SCOPE_TOO_NARROW];
    if gcp::code_of(&error).is_some_and(|code| tolerated.contains(&code)) {
        warning!("{consequence}: {error:#}");
    } else if status_of(&error) != Some(404) {
        return Err(error);
    }
    Ok(())
}
