//! Reads the tar file in which a recording leaves a machine. Scripts ran as root there, so nothing
//! in it is trusted.

use std::collections::BTreeMap;
use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::{EXPORT_BLOBS, EXPORT_ENTRY, Export, Recording};
use bootpack_bundle::{Blob, Digest, limits};
use url::Url;

use crate::codes;
use crate::files::read_stream;
use crate::lower::sources::{Cache, LARGEST_DOWNLOAD};
use crate::text::printable;

/// Puts the bodies in the cache, but only once `accept` has seen what they are.
pub fn take_in(
    tar: impl Read,
    cache: &Cache,
    accept: impl FnOnce(&Export) -> Result<()>,
) -> Result<Export> {
    let damaged = || "the recording cannot be used";
    let mut archive = tar::Archive::new(tar);
    // Without `raw`, a header's extension would be read into memory whatever its size.
    let mut entries = archive.entries().with_code(codes::BAD_RECORDING, damaged)?.raw(true);
    let export = description(&mut entries).with_code(codes::BAD_RECORDING, damaged)?;
    accept(&export)?;
    add_bodies(entries, &export.recording, cache).with_code(codes::BAD_RECORDING, damaged)?;
    Ok(export)
}

/// The host of a reply's key.
pub fn host_of(key: &str) -> Option<String> {
    url_of(key)?.host_str().map(str::to_owned)
}

fn url_of(key: &str) -> Option<Url> {
    key.split(' ').next()?.parse().ok()
}

fn description(entries: &mut tar::Entries<impl Read>) -> Result<Export> {
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|entry| *entry.path_bytes() == *EXPORT_ENTRY.as_bytes());
    let first = first.context("it is not what `bootpack-vm recording` writes")?;
    let bytes = read_stream(first, limits::MANIFEST_BYTES)?;
    let format = serde_json::from_slice::<serde_json::Value>(&bytes)?["format"].as_u64();
    ensure!(
        format == Some(Export::FORMAT.into()),
        "it is of a format that this bootpack does not read: upgrade bootpack"
    );
    let export: Export = serde_json::from_slice(&bytes)?;
    humantime::parse_rfc3339(&export.recording.recorded_at).context("its time cannot be read")?;
    for (key, reply) in &export.recording.replies {
        let url = url_of(key).filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|_| !key.contains(char::is_control));
        let url = url.context("one of its replies is not named by a URL")?;
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        ensure!(
            !url.authority().contains('@') && url.query().is_none_or(|query| query == "***"),
            "it has {place} with a user or a query, which may be a credential"
        );
        ensure!(
            (100..1000).contains(&reply.status) && (reply.body.is_none() || reply.status == 200),
            "its reply for {place} has the wrong status"
        );
        ensure!(
            reply.body.as_ref().is_none_or(|body| body.size <= LARGEST_DOWNLOAD),
            "its reply for {place} is too large"
        );
    }
    Ok(export)
}

fn add_bodies(
    entries: tar::Entries<impl Read>,
    recording: &Recording,
    cache: &Cache,
) -> Result<()> {
    let bodies = recording.replies.values().filter_map(|reply| reply.body.as_ref());
    let sizes: BTreeMap<Digest, u64> = bodies.map(|body| (body.sha256, body.size)).collect();
    let mut found = BTreeMap::<Digest, Blob>::new();
    for entry in entries {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let digest =
            name.strip_prefix(EXPORT_BLOBS).and_then(|rest| rest.strip_prefix('/')?.parse().ok());
        let Some(digest) = digest.filter(|digest| sizes.get(digest) == Some(&entry.size())) else {
            bail!("its entry {} is the body of none of its replies", printable(&name));
        };
        ensure!(!found.contains_key(&digest), "it has {name} twice");
        let copy = cache.add(|file| Ok(io::copy(&mut entry, file).map(drop)?))?;
        ensure!(copy.blob.sha256 == digest, "its entry {name} is damaged or cut short");
        found.insert(digest, copy.blob);
    }
    for (key, reply) in &recording.replies {
        let is_whole = reply.body.iter().all(|body| found.get(&body.sha256) == Some(body));
        ensure!(is_whole, "it lacks the body of {}, and may be cut short", printable(key));
    }
    Ok(())
}
