//! What scripts and package managers fetched in one run, so that later runs get the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Arch, Blob, BundleKey, BundleStage, Digest, is_default};

/// A recording travels from a VM as a tar file. This entry comes first, and holds an [`Export`].
pub const EXPORT_ENTRY: &str = "recording.json";
/// The other entries are in this folder, each named by its SHA-256.
pub const EXPORT_BLOBS: &str = "blobs";
/// These and all names under them are never recorded.
pub const ALWAYS_LIVE: [&str; 6] = [
    "169.254.169.254",
    "metadata.google.internal",
    "googleapis.com",
    "localhost",
    "127.0.0.1",
    "::1",
];

/// In a key, this stands between the part of a URL that may be shown and the hash of the URL.
pub const URL_HASH_MARK: &str = " url-hash:";
pub const URL_HASH_DIGITS: usize = 32;

/// Versions by package name. A package of a foreign architecture is `NAME:ARCH`.
pub type Versions = BTreeMap<String, String>;

/// A manifest without this lets scripts reach the network themselves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptDownloads {
    pub mode: DownloadMode,
    /// These and all names under them are never recorded, like [`ALWAYS_LIVE`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub live_hosts: Vec<String>,
    /// The `gs://` folder to which a recording VM uploads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub record_to: Option<String>,
    /// A pinned run takes the one whose image is nearest to the machine, and the first of equals.
    /// A run that records answers from all of them, and fetches only what they lack.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recordings: Vec<Recording>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DownloadMode {
    Pinned,
    Record,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    /// In UTC, as `2027-01-31T09:30:00Z`. It is the time of the oldest reply.
    pub recorded_at: String,
    pub image: Image,
    /// By step id, the debs or rpms that the step installed or changed, as the run left them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installed: BTreeMap<String, Versions>,
    /// By URL. A key has no user, password or query: where the URL has a query, the key ends in
    /// ` url-hash:DIGITS`. So only a key without a space can be fetched again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replies: BTreeMap<String, Reply>,
}

/// The machine as it was before the first step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// `ID` and `VERSION_ID` from os-release.
    pub os: String,
    pub version: String,
    pub arch: Arch,
    /// What Compute Engine calls the image, or what the author gave to `--image`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    pub packages: Versions,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// The id of the first step that asked.
    pub step: String,
    /// 502 with a `warning` header stands for a server that could not be reached.
    pub status: u16,
    /// Only a reply of status 200 has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<Blob>,
    /// The few that clients act on, by their names in lower case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// The key is the URL of a git repository, and the body is a git bundle made from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<GitRepository>,
    /// The body is a deb or an rpm, of this name and version with a space between them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: Option<String>,
    /// The request had credentials, so publishing the reply needs the author's consent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_private: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitRepository {
    /// The default branch, as `refs/heads/main`.
    pub head: String,
    /// The default branch's commit, and those that a client asked for on their own.
    pub commits: BTreeSet<String>,
}

/// The step that moves the packages which recorded steps installed to their recorded versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedPackages {}

/// What a VM says about the recording that it made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub format: u32,
    pub bundle: BundleKey,
    pub stage: BundleStage,
    /// Every step has succeeded.
    pub is_complete: bool,
    pub recording: Recording,
}

/// The key of a URL of which only the part `shown` may be stored.
pub fn hashed_key(shown: &str, whole: &str) -> String {
    format!("{shown}{URL_HASH_MARK}{}", &Digest::of(whole).to_string()[..URL_HASH_DIGITS])
}

impl Export {
    pub const FORMAT: u32 = 1;
}

impl ScriptDownloads {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let replies = self.recordings.iter().flat_map(|recording| recording.replies.values());
        replies.filter_map(|reply| reply.body.as_ref())
    }

    pub fn all_live_hosts(&self) -> impl Iterator<Item = &str> {
        ALWAYS_LIVE.into_iter().chain(self.live_hosts.iter().map(String::as_str))
    }
}

impl Recording {
    /// Each package that a step installed or changed, with its version.
    pub fn installed_versions(&self) -> Versions {
        self.installed.values().flat_map(Versions::clone).collect()
    }

    /// The image's packages that a machine with `present` lacks or has in another version. Those
    /// that the steps change do not count, since an earlier run may have changed them already.
    pub fn differences<'a>(&'a self, present: &Versions) -> Vec<&'a str> {
        let changed = self.installed_versions();
        let differs = |(name, version): &(&String, &String)| {
            present.get(*name) != Some(*version) && !changed.contains_key(*name)
        };
        self.image.packages.iter().filter(differs).map(|(name, _)| name.as_str()).collect()
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{} on {}", self.os, self.version, self.arch)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}
