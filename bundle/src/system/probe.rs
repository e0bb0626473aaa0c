//! Questions about a machine that change nothing on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Base;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// The path exists. Links are followed.
    Exists(String),
    /// A program of this name is on the runners' `PATH`.
    Program(String),
    /// The package is fully installed.
    Installed(String),
    Os(Base),
    /// The machine has at least one local SSD.
    LocalSsd,
    /// The program exists and exits with 0 when given the remaining words.
    Succeeds(Vec<String>),
    Not(Box<Probe>),
    /// Asked in order, until one does not hold.
    All(Vec<Probe>),
    /// Asked in order, until one holds.
    Any(Vec<Probe>),
}

impl std::ops::Not for Probe {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |parts: &[Self], word| {
            let part = |probe: &Self| match probe {
                Self::All(_) | Self::Any(_) => format!("({probe})"),
                _ => probe.to_string(),
            };
            parts.iter().map(part).collect::<Vec<_>>().join(word)
        };
        match self {
            Self::Exists(path) => write!(f, "{path} exists"),
            Self::Program(name) => write!(f, "{name} is on PATH"),
            Self::Installed(name) => write!(f, "{name} is installed"),
            Self::Os(base) => write!(f, "the OS is {base}"),
            Self::LocalSsd => f.write_str("there is a local SSD"),
            Self::Succeeds(argv) => write!(f, "`{}` succeeds", argv.join(" ")),
            Self::Not(probe) => write!(f, "not ({probe})"),
            Self::All(parts) => f.write_str(&join(parts, " and ")),
            Self::Any(parts) => f.write_str(&join(parts, " or ")),
        }
    }
}
