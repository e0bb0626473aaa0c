//! What a rollout is asked to do.

use std::time::Duration;

use bootpack_bundle::stub::Stub;

pub struct Settings {
    /// No two are for the same bundle key. With none, each node takes the one that Slurm has for it.
    pub stubs: Vec<Stub>,
    /// Empty for all.
    pub partitions: Vec<String>,
    /// In Slurm's notation, such as `gpu-[1-8]`.
    pub nodes: Option<String>,
    /// How many nodes may be held at a time. `None` for a tenth of those in service.
    pub max_nodes: Option<usize>,
    pub max_failures: usize,
    /// For the update of one node.
    pub timeout: Duration,
    /// Whether to reboot a node whose update needs that.
    pub reboots: bool,
    /// Whether to pass over the nodes that an unfinished rollout has updated.
    pub resumes: bool,
}
