//! The URL of a remote source.

use std::fmt;

use bootpack_bundle::Location;
use url::Url;

/// Whether a source is a URL, and not a path.
pub fn is_url(source: &str) -> bool {
    source.contains("://")
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RemoteUrl {
    Web(Url),
    Object { bucket: String, name: String },
}

impl RemoteUrl {
    /// The error says what is wrong, in words that follow the name of the key.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with("gs://") {
            return match text.parse() {
                Ok(Location::Bucket { bucket, path })
                    if !path.is_empty() && !text.ends_with('/') && !path.contains(['\r', '\n']) =>
                {
                    Ok(Self::Object { bucket, name: path })
                }
                _ => Err("does not name one object, as gs://BUCKET/NAME does"),
            };
        }
        match Url::parse(text) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") => {
                Err("is a URL, but not one of https://, http:// or gs://")
            }
            Ok(url) if !text.trim().contains(char::is_control) => Ok(Self::Web(url)),
            _ => Err("is not a well-formed URL"),
        }
    }
}

/// Leaves out the user, the password and the query, any of which can be a credential.
impl fmt::Display for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { bucket, name } => write!(f, "gs://{bucket}/{name}"),
            Self::Web(url) => {
                let query = if url.query().is_some() { "?***" } else { "" };
                write!(f, "{}{}{query}", url.origin().ascii_serialization(), url.path())
            }
        }
    }
}
