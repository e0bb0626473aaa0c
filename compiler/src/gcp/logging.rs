//! Reading entries from Cloud Logging.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use crate::text::printable;

const PAGE_ENTRIES: usize = 1000;
/// A project may list 60 times a minute, for all its users together.
const MOST_PAGES: usize = 40;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub timestamp: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub json_payload: Value,
}

#[derive(Default)]
pub struct Listing {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// The search stopped before it had reached the oldest entries.
    pub is_cut_short: bool,
}

/// A filter in Cloud Logging's query language.
pub struct Filter(String);

impl Filter {
    pub fn new(log_id: &str, since: Timestamp) -> Self {
        Self(format!("log_id({}) AND timestamp>=\"{since}\"", json!(log_id)))
    }

    /// Only entries whose label has one of the values. With no values, it adds no condition.
    pub fn label(self, name: &str, values: &[String]) -> Self {
        if values.is_empty() {
            return self;
        }
        let quoted: Vec<_> = values.iter().map(|value| json!(value).to_string()).collect();
        Self(format!("{} AND labels.{name}=({})", self.0, quoted.join(" OR ")))
    }
}

pub fn entries(project: &str, filter: &Filter) -> Result<Listing> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Page {
        entries: Vec<Entry>,
        next_page_token: String,
    }

    let call = Call::new(Method::POST, "logging", &["v2", "entries"]).verb("list");
    let mut request = json!({
        "resourceNames": [format!("projects/{project}")],
        "filter": filter.0,
        "orderBy": "timestamp desc",
        "pageSize": PAGE_ENTRIES,
    });
    let unread = || format!("cannot read the logs of the project {}", printable(project));
    let mut entries = Vec::new();
    // A page can be empty and still not the last.
    for _ in 0..MOST_PAGES {
        let page: Page = call.clone().body(request.clone()).send().with_context(unread)?;
        entries.extend(page.entries);
        if page.next_page_token.is_empty() {
            return Ok(Listing { entries, is_cut_short: false });
        }
        request["pageToken"] = page.next_page_token.into();
    }
    Ok(Listing { entries, is_cut_short: true })
}
