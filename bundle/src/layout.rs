//! Where a store keeps things. Object names are relative to one name's folder.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Digest, InvalidValue, serde_as_string};

pub const BUNDLES: &str = "bundles";
pub const BLOBS: &str = "blobs";
/// The pieces of a large blob, while it is being uploaded.
pub const PARTS: &str = "parts";
pub const LOCK: &str = "lock.json";

pub const MANIFEST_FILE: &str = "manifest.json";
pub const STUB_FILE: &str = "stub.sh";
pub const SIGNATURE_FILE: &str = "signature.json";

/// Starts the name of each signed note about a bundle. Its own digest and `.json` follow.
pub const NOTE_PREFIX: &str = "note-";

/// The folder of one bundle's objects.
pub fn bundle(bundle: &Digest) -> String {
    format!("{BUNDLES}/{bundle}")
}

pub fn note(bundle: &Digest, note: &Digest) -> String {
    format!("{BUNDLES}/{bundle}/{NOTE_PREFIX}{note}.json")
}

pub fn is_note_file(name: &str) -> bool {
    let digest = name.strip_prefix(NOTE_PREFIX).and_then(|rest| rest.strip_suffix(".json"));
    digest.is_some_and(|digest| digest.parse::<Digest>().is_ok())
}

pub fn manifest(bundle: &Digest) -> String {
    format!("{BUNDLES}/{bundle}/{MANIFEST_FILE}")
}

pub fn stub(bundle: &Digest) -> String {
    format!("{BUNDLES}/{bundle}/{STUB_FILE}")
}

pub fn signature(bundle: &Digest) -> String {
    format!("{BUNDLES}/{bundle}/{SIGNATURE_FILE}")
}

pub fn blob(sha256: &Digest) -> String {
    format!("{BLOBS}/{sha256}")
}

/// Text as one segment of a URL's path, or one value of its query.
pub fn url_segment(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A folder or an object, in a bucket or on disk. Neither form ends with a slash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// `path` is empty at the top of the bucket.
    Bucket { bucket: String, path: String },
    /// An absolute path; empty for the root folder.
    Folder(String),
}

impl Location {
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Bucket { bucket, path } => Self::Bucket {
                bucket: bucket.clone(),
                path: if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") },
            },
            Self::Folder(path) => Self::Folder(format!("{path}/{name}")),
        }
    }
}

impl FromStr for Location {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text.starts_with('/') {
            return Ok(Self::Folder(text.trim_end_matches('/').to_owned()));
        }
        let invalid = || InvalidValue::new(text, "gs://BUCKET[/FOLDER] or an absolute path");
        let rest = text.strip_prefix("gs://").ok_or_else(invalid)?.trim_end_matches('/');
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let allowed = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-');
        if bucket.is_empty() || !bucket.bytes().all(allowed) {
            return Err(invalid());
        }
        Ok(Self::Bucket { bucket: bucket.to_owned(), path: path.to_owned() })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket { bucket, path } if path.is_empty() => write!(f, "gs://{bucket}"),
            Self::Bucket { bucket, path } => write!(f, "gs://{bucket}/{path}"),
            Self::Folder(path) => f.write_str(path),
        }
    }
}

serde_as_string!(Location);
