//! Whether this run is inside another, and the names that follow from that.

use std::env;

use bootpack_bundle::{BundleKey, BundleStage, Digest};

use crate::journal::Parent;
use crate::process::Environment;

/// The Toolkit's count of start-up scripts that are running inside one another.
const DEPTH: &str = "recursive_proc";
const RUN: &str = "BOOTPACK_RUN";
const OUTERMOST_RUN: &str = "BOOTPACK_OUTERMOST_RUN";
const STAGE: &str = "BOOTPACK_STAGE";
pub const STEP: &str = "BOOTPACK_STEP";
/// The names of a step's secret variables, which a nested run inherits and must mask too.
pub const MASKED: &str = "BOOTPACK_MASKED";

pub struct Lineage {
    /// How many scripts enclose this one, ours or the Toolkit's.
    pub depth: u32,
    pub parent: Option<Parent>,
    pub is_inside_bake: bool,
}

impl Lineage {
    pub fn from_environment() -> Self {
        let var = |name| env::var(name).ok();
        let parent = || {
            Some(Parent { run: var(RUN)?, step: var(STEP)?, outermost_run: var(OUTERMOST_RUN)? })
        };
        let depth = var(DEPTH).and_then(|depth| depth.parse().ok()).unwrap_or(0);
        Self { depth, parent: parent(), is_inside_bake: var(STAGE).as_deref() == Some("image") }
    }

    /// Only the outermost script speaks to users who are logged in.
    pub fn announces(&self) -> bool {
        self.depth == 0 && self.parent.is_none()
    }

    /// Under another parent step, the same bundle has another lock and journal.
    pub fn run_name(&self, key: &BundleKey) -> String {
        let own = key.to_string().replace('/', "+");
        match &self.parent {
            Some(Parent { run, step, .. }) => {
                format!("{own}+{}", Digest::of(format!("{run}/{step}")).short())
            }
            None => own,
        }
    }

    pub fn pass_on(&self, name: &str, stage: BundleStage, environment: &mut Environment) {
        environment.set(DEPTH, (self.depth + 1).to_string());
        environment.set(RUN, name);
        environment
            .set(OUTERMOST_RUN, self.parent.as_ref().map_or(name, |parent| &parent.outermost_run));
        environment.set(STAGE, if stage == BundleStage::Image { "image" } else { "boot" });
    }
}

/// The variables by which the processes of one step can be told from all others.
pub fn marks(run: &str, step: &str) -> [String; 2] {
    [format!("{RUN}={run}"), format!("{STEP}={step}")]
}
