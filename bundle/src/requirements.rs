//! What a bundle, or one step of it, asks of the machine.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{InvalidValue, is_default, serde_as_string};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// As `uname -m` and Rust's targets spell it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

impl FromStr for Arch {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text {
            "amd64" | "x86_64" => Ok(Self::Amd64),
            "arm64" | "aarch64" => Ok(Self::Arm64),
            _ => Err(InvalidValue::new(text, "an architecture (amd64 or arm64)")),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

serde_as_string!(Arch);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OsFamily {
    /// Debian, Ubuntu and their kin.
    Debian,
    /// RHEL, Rocky and their kin.
    Rhel,
}

/// A step is skipped on a machine that does not meet its condition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    #[serde(skip_serializing_if = "is_default")]
    pub os_family: Option<OsFamily>,
    #[serde(skip_serializing_if = "is_default")]
    pub arch: Option<Arch>,
}

impl Condition {
    pub fn holds(&self, os_family: Option<OsFamily>, arch: Arch) -> bool {
        self.os_family.is_none_or(|wanted| Some(wanted) == os_family)
            && self.arch.is_none_or(|wanted| wanted == arch)
    }
}

/// An operating system, as `ID` or `ID@VERSION_ID` from os-release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Base {
    pub id: String,
    pub version: Option<String>,
}

impl Base {
    /// Versions match by whole parts: `rocky@8` covers 8.10, and `rocky@8.1` does not.
    pub fn matches(&self, id: &str, version: &str) -> bool {
        let covers = |wanted: &String| {
            let rest = version.strip_prefix(wanted.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.id == id && self.version.as_ref().is_none_or(covers)
    }
}

impl FromStr for Base {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_word = |part: &str| {
            let allowed = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-');
            !part.is_empty() && part.bytes().all(allowed)
        };
        let (id, version) = text.split_once('@').map_or((text, None), |(i, v)| (i, Some(v)));
        if !is_word(id) || !version.is_none_or(is_word) {
            return Err(InvalidValue::new(text, "a base such as rocky@8 or ubuntu@24.04"));
        }
        Ok(Self { id: id.to_owned(), version: version.map(str::to_owned) })
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{}@{version}", self.id),
            None => f.write_str(&self.id),
        }
    }
}

serde_as_string!(Base);

/// The architecture a VM must have, and the least it must have of everything else.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Constraints {
    #[serde(skip_serializing_if = "is_default")]
    pub arch: Option<Arch>,
    #[serde(skip_serializing_if = "is_default")]
    pub cores: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_mib: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub local_ssds: Option<u32>,
}
