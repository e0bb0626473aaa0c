//! Uploading a large object as parts over several connections, which Cloud Storage then joins.

use anyhow::Result;
use bootpack_bundle::Blob;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::call::Call;
use super::error::status_of;
use super::upload::{Upload, upload, was_first};
use super::{buckets, objects};
use crate::console::warning;
use crate::parallel;

/// One request joins at most this many.
const MOST_PARTS: u64 = 32;
const LEAST_CHUNKS_IN_A_PART: u64 = 2;
const CONNECTIONS: usize = 8;

/// Whether parts could be removed again at once, and at no charge.
pub fn suits(bucket: &str) -> bool {
    buckets::describe(bucket).ok().flatten().is_some_and(|bucket| {
        bucket.retention_policy.is_none()
            && !bucket.default_event_based_hold
            && !bucket.versioning.enabled
            && !matches!(bucket.storage_class.as_str(), "NEARLINE" | "COLDLINE" | "ARCHIVE")
    })
}

/// Returns what [`upload`] does. The parts' names start with `prefix`. All objects with that prefix
/// are removed after a success, so those of an interrupted upload go too.
pub fn upload_in_parts(bucket: &str, name: &str, prefix: &str, whole: &Upload) -> Result<bool> {
    let own = format!("{prefix}{:016x}.", getrandom::u64().map_err(anyhow::Error::msg)?);
    let written = upload_and_join(bucket, name, &own, whole);
    let unwanted = if matches!(written, Ok(true)) { prefix } else { &own };
    let remove = || {
        let parts = objects::list(bucket, unwanted, false)?.items;
        parallel::try_map(&parts, CONNECTIONS, |it| {
            objects::delete(bucket, &it.name, it.generation)
        })
    };
    if let Err(error) = remove()
        && written.is_ok()
    {
        warning!(
            "the parts gs://{bucket}/{unwanted}* are not needed, and were not removed: {error:#}"
        );
    }
    written
}

fn upload_and_join(bucket: &str, name: &str, prefix: &str, whole: &Upload) -> Result<bool> {
    let size = whole.checksums.size;
    let chunks_in_a_part = size.div_ceil(Blob::CHUNK_SIZE * MOST_PARTS).max(LEAST_CHUNKS_IN_A_PART);
    let part_size = chunks_in_a_part * Blob::CHUNK_SIZE;
    let numbers: Vec<u64> = (0..size.div_ceil(part_size)).collect();
    let parts = parallel::try_map(&numbers, CONNECTIONS, |number| {
        let (name, start) = (format!("{prefix}{number}"), number * part_size);
        let range = start..size.min(start + part_size);
        // The name is new, so a write that came first was this one, whose reply was lost.
        upload(bucket, &name, &Upload { range, replaces: 0, ..whole.clone() })?;
        Ok(json!({ "name": name }))
    })?;
    let destination =
        json!({ "contentType": whole.content_type, "crc32c": whole.checksums.encoded_crc32c() });
    let joined = Call::storage(Method::POST, &[bucket, "o", name, "compose"])
        .query("ifGenerationMatch", whole.replaces)
        // Parts that are deleted in any other way stay on the bill while soft delete keeps them.
        .body(json!({ "sourceObjects": parts, "destination": destination, "deleteSourceObjects": true }))
        .send::<IgnoredAny>();
    match joined {
        // The parts went when the object was finished: by another publisher, or by a call whose reply
        // was lost.
        Err(error)
            if status_of(&error) == Some(404) && objects::describe(bucket, name)?.is_some() =>
        {
            Ok(false)
        }
        joined => was_first(joined.map(drop), bucket, name, whole.replaces),
    }
}
