//! What a server gives for a download, and how that can fail.

use std::io::Read;
use std::time::Duration;

use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

pub const LARGEST_DOWNLOAD: u64 = 1 << 40;

/// A file, or a part of one.
pub struct Reply {
    pub body: Box<dyn Read>,
    /// Where in the file the body starts.
    pub start: u64,
    pub version: Version,
}

/// What the server says of the whole file. Two parts belong together only if all of it is equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// An ETag, or an object's generation.
    pub tag: Option<String>,
    /// Set only if there is no strong tag.
    pub modified: Option<String>,
    pub size: Option<u64>,
    /// It has `Content-Encoding: gzip`.
    pub is_gzipped: bool,
}

impl Version {
    /// What names this version in `If-Range`, if anything does.
    pub fn validator(&self) -> Option<&str> {
        let strong_tag = self.tag.as_deref().filter(|tag| !tag.starts_with("W/"));
        strong_tag.or(self.modified.as_deref())
    }
}

/// Any other error of a download is retried after a pause. None of them holds the HTTP client's own
/// error, which would be taken for a failed call to Google.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Another try cannot cure it.
    #[error("{0}")]
    Final(String),
    #[error("{0}")]
    Unreachable(String),
    /// The server has said how long to wait.
    #[error("{0}")]
    Busy(String, Duration),
    #[error("the server sent {sent} of {size} bytes")]
    Partial { sent: u64, size: u64 },
}

pub fn check_size(size: u64) -> Result<(), Failure> {
    if size > LARGEST_DOWNLOAD {
        let limit = HumanBytes(LARGEST_DOWNLOAD);
        return Err(Failure::Final(format!("it is over the limit of {limit}")));
    }
    Ok(())
}
