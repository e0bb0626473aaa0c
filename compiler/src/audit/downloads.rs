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
pub struct UnpinnedDownload {
    pub step: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// Those that the command spells out.
    pub urls: Vec<String>,
    #[serde(skip)]
    place: String,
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

impl UnpinnedDownload {
    /// The finding's command starts on that `line` of `text`.
    pub fn new(finding: &Finding, text: &str, line: usize) -> Self {
        let mut goes_on = true;
        let command = text.lines().skip(line - 1);
        let command =
            command.take_while(|line| std::mem::replace(&mut goes_on, line.ends_with('\\')));
        let Finding { step, file, line, .. } = finding.clone();
        Self {
            step,
            file,
            line,
            urls: command.flat_map(findings::urls).collect(),
            place: finding.place(),
        }
    }

    pub fn line(&self) -> String {
        match self.urls.is_empty() {
            true => self.place.clone(),
            false => format!("{} ({})", self.urls.join(" "), self.place),
        }
    }
}
