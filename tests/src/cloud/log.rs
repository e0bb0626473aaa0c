//! The record that the fake keeps of each request.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::http;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Storage,
    Metadata,
    Compute,
    Kms,
    SecretManager,
    Logging,
}

impl Service {
    pub(super) fn of(path: &str) -> Self {
        match path.split('/').nth(1) {
            Some("computeMetadata" | "") => Self::Metadata,
            Some("compute") => Self::Compute,
            Some("v1") if path.contains("/keyRings/") => Self::Kms,
            Some("v1") => Self::SecretManager,
            Some("v2") => Self::Logging,
            _ => Self::Storage,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Logged {
    pub service: Service,
    pub method: String,
    /// As it was sent.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub range: Option<String>,
    /// The body, if it was JSON.
    pub json: Option<Value>,
    /// 0 when the request got no answer.
    pub status: u16,
    pub request_bytes: u64,
    pub reply_bytes: u64,
    /// The reply, if it was JSON that the API itself wrote.
    pub reply_json: Option<Arc<Vec<u8>>>,
}

impl Logged {
    pub fn param(&self, name: &str) -> Option<&str> {
        http::find(&self.query, name)
    }

    /// Whether the decoded path or query contains the text.
    pub fn mentions(&self, text: &str) -> bool {
        percent_decode_str(&self.path).decode_utf8_lossy().contains(text)
            || self.query.iter().any(|(key, value)| format!("{key}={value}").contains(text))
    }
}
