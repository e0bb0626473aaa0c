//! Packages, and the signed repositories they come from.

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::{Base, OsFamily, is_default};

/// Installs what is missing with apt or dnf. Nothing is ever removed.
///
/// An installation that this step began and did not finish is finished, whatever `refuse` and
/// `unless` make of the half-installed machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packages {
    /// Checked first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refuse: Vec<Refusal>,
    /// When this holds, there is nothing to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unless: Option<Probe>,
    /// The first that suits the machine is installed. If none does, the step fails.
    pub sets: Vec<PackageSet>,
    /// The systemd units to start after an installation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub then_start: Vec<String>,
    /// Reboot after an installation, except in an image build.
    #[serde(default, skip_serializing_if = "is_default")]
    pub then_reboot: bool,
}

/// A state of the machine in which a step fails without touching it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    pub when: Probe,
    pub because: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageSet {
    pub os_family: OsFamily,
    /// Narrows the family to one OS, and those whose `ID_LIKE` names it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<Base>,
    pub names: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repositories: Vec<Repository>,
}

/// In a URL or suite, the VM fills in `{codename}` (bookworm), `{major}` (8) and `{machine}`
/// (x86_64).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Repository {
    Apt {
        name: String,
        url: String,
        suite: String,
        component: String,
        key: SigningKey,
    },
    Dnf {
        name: String,
        url: String,
        key: SigningKey,
    },
    /// An RPM that installs a vendor's repository file and key. Without `key`, only its transport
    /// vouches for it.
    ReleaseRpm {
        url: String,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<SigningKey>,
    },
}

/// An OpenPGP key file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SigningKey {
    pub url: String,
    /// In upper-case hex. Of the file's keys, only this one is trusted; when unset, all are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<String>,
}

impl Packages {
    /// Every package that the step may install, on any OS.
    pub fn names(&self) -> Vec<&str> {
        each_once(self.sets.iter().flat_map(|set| &set.names).map(String::as_str))
    }

    /// Every repository and key that the step may fetch, besides the machine's own.
    pub(crate) fn urls(&self) -> Vec<&str> {
        let repositories = self.sets.iter().flat_map(|set| &set.repositories);
        each_once(repositories.flat_map(|repository| {
            [repository.url()].into_iter().chain(repository.key().map(|key| key.url.as_str()))
        }))
    }
}

impl Repository {
    pub fn url(&self) -> &str {
        match self {
            Self::Apt { url, .. } | Self::Dnf { url, .. } | Self::ReleaseRpm { url, .. } => url,
        }
    }

    pub fn key(&self) -> Option<&SigningKey> {
        match self {
            Self::Apt { key, .. } | Self::Dnf { key, .. } => Some(key),
            Self::ReleaseRpm { key, .. } => key.as_ref(),
        }
    }
}

fn each_once<'a>(items: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(*item)).collect()
}
