//! Writing an object to Cloud Storage.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Proxy, layout};
use bootpack_runners::codes::RECORDING_NOT_UPLOADED;

use super::google_error::Cures;
use super::interface::{Call, Platform};
use crate::deadline::Deadline;
use crate::net::{Effort, Endpoint, Retry};

const CURES: Cures = Cures {
    role: "the account needs roles/storage.objectUser on the bucket",
    scope: "the VM needs the devstorage.read_write or cloud-platform scope",
    missing: "there is no such bucket",
};

/// `url` starts with `gs://`.
pub fn upload(
    platform: &dyn Platform,
    file: &Path,
    url: &str,
    proxy: Option<&Proxy>,
) -> Result<()> {
    let (bucket, name) = url.trim_start_matches("gs://").split_once('/').unwrap_or_default();
    let (bucket, name) = (layout::url_segment(bucket), layout::url_segment(name));
    let path = format!("/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}");
    let api = Endpoint::storage(proxy);
    let attempt = || platform.call_api(&api, &path, Call::Post(file), &CURES).map(drop);
    (Retry::new(url, Effort::Until(Deadline::NONE)).run(attempt))
        .with_code(RECORDING_NOT_UPLOADED, || {
            format!("cannot write {url} as {}", platform.account())
        })
}
