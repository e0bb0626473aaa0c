//! What a bundle gets from outside: under its signature, or through its scripts.

use bootpack_bundle::{Origin, Step};
use serde::Serialize;

use super::findings::{self, Finding};

#[derive(Serialize)]
pub struct PinnedDownload {
    pub step: String,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Serialize)]
pub struct ScriptDownload {
    pub step: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// Those that the command spells out.
    pub urls: Vec<String>,
    /// Why the bundle's recording does not cover it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip)]
    pub finding: Finding,
}

impl PinnedDownload {
    pub fn of(step: &Step) -> impl Iterator<Item = Self> {
        step.origins.iter().map(|origin| Self { step: step.id.clone(), origin: origin.clone() })
    }

    pub fn line(&self) -> String {
        let Origin { url, sha256, in_place, .. } = &self.origin;
        let sha256 = sha256.map(|it| it.to_string()).unwrap_or_default();
        format!(
            "{url} ({}{}), SHA-256 {sha256}",
            self.step,
            if *in_place { ", read in place" } else { "" }
        )
    }
}

impl ScriptDownload {
    pub fn new(finding: &Finding) -> Self {
        let Finding { step, file, line, .. } = finding.clone();
        let urls = findings::urls(&finding.command).collect();
        Self { step, file, line, urls, reason: None, finding: finding.clone() }
    }

    pub fn line(&self) -> String {
        let place = self.finding.place();
        let reason = self.reason.map(|reason| format!(". {reason}")).unwrap_or_default();
        match self.urls.is_empty() {
            true => format!("{place}{reason}"),
            false => format!("{} ({place}){reason}", self.urls.join(" ")),
        }
    }
}
