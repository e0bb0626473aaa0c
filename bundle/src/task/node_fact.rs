//! The facts that only the node knows. A task holds a placeholder where each one's value belongs.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeFact {
    Kernel,
    Hostname,
    Nodename,
    /// For a `base` that leaves the minor version open.
    DistributionVersion,
}

impl NodeFact {
    pub const ALL: [Self; 4] =
        [Self::Kernel, Self::Hostname, Self::Nodename, Self::DistributionVersion];
    /// What every placeholder starts with.
    pub const MARK: &str = "⟦ansible_";

    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Kernel => "⟦ansible_kernel⟧",
            Self::Hostname => "⟦ansible_hostname⟧",
            Self::Nodename => "⟦ansible_nodename⟧",
            Self::DistributionVersion => "⟦ansible_distribution_version⟧",
        }
    }
}
