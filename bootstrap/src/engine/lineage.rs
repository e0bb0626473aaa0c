//! Whether this run is inside another, and the names that follow from that.

use std::collections::HashSet;
use std::env;

use anyhow::Result;
use bootpack_bundle::report::State;
use bootpack_bundle::{BundleKey, BundleStage, Digest};
use bootpack_runners::claims::Identities;
use bootpack_runners::{Machine, RunName, kinds};

use crate::journal::{Parent, records};
use crate::process::{Environment, STEP_VARIABLE};
use crate::purpose::Purpose;
use crate::{paths, source};

/// The Toolkit's count of start-up scripts that are running inside one another.
const DEPTH: &str = "recursive_proc";
const RUN: &str = "BOOTPACK_RUN";
const OUTERMOST_RUN: &str = "BOOTPACK_OUTERMOST_RUN";
const STAGE: &str = "BOOTPACK_STAGE";
/// The names of a step's secret variables, which a nested run inherits and must mask too.
pub const MASKED: &str = "BOOTPACK_MASKED";
/// Set to 1 for the steps of an update, a rollback or a repair. A nested stub then does not reboot.
pub const UPDATING: &str = "BOOTPACK_UPDATING";
/// Beside [`UPDATING`]: which of the three it is, in JSON.
pub const PURPOSE: &str = "BOOTPACK_PURPOSE";

/// Beside [`UPDATING`]: set to 1 if a nested stub is to run its unchanged scripts too.
pub const RUNS_ALL: &str = "BOOTPACK_RUNS_ALL";

#[derive(Clone, Default)]
pub struct Lineage {
    /// How many scripts enclose this one, ours or the Toolkit's.
    pub depth: u32,
    pub parent: Option<Parent>,
    pub is_inside_bake: bool,
    /// The digest of the enclosing bundle, if that is not running yet.
    pub outer_bundle: Option<Digest>,
}

impl Lineage {
    pub fn from_environment() -> Self {
        let var = |name| env::var(name).ok();
        let parent = || {
            let name = |variable| var(variable).map(RunName::inherited);
            Some(Parent {
                run: name(RUN)?,
                step: var(STEP_VARIABLE)?,
                outermost_run: name(OUTERMOST_RUN)?,
            })
        };
        let depth = var(DEPTH).and_then(|depth| depth.parse().ok()).unwrap_or(0);
        Self {
            depth,
            parent: parent(),
            is_inside_bake: var(STAGE).as_deref() == Some("image"),
            outer_bundle: None,
        }
    }

    pub fn is_inside_update() -> bool {
        env::var_os(UPDATING).is_some() && env::var_os(RUN).is_some()
    }

    /// That of the update, rollback or repair which this process is a step of.
    pub fn enclosing_purpose() -> Option<Purpose> {
        serde_json::from_slice(env::var(PURPOSE).ok()?.as_bytes()).ok()
    }

    pub fn is_asked_to_run_all() -> bool {
        env::var(RUNS_ALL).is_ok_and(|value| value == "1")
    }

    /// The identities of the enclosing bundle's parts that come after this bundle.
    pub fn later_outer_parts(&self, machine: &Machine) -> HashSet<Digest> {
        let Some(parent) = &self.parent else { return HashSet::new() };
        let recorded = || Some(records::read(&paths::record(&parent.run)).ok()??.report().digest);
        let outer =
            self.outer_bundle.or_else(recorded).and_then(|digest| source::cached_manifest(&digest));
        let mut identities = Identities::default();
        let steps = outer.iter().flat_map(|manifest| &manifest.steps).map(|step| {
            (step, identities.of_next(step.fingerprint(), &mut kinds::effects(step, machine)))
        });
        let later = steps.skip_while(|(step, _)| step.id != parent.step).skip(1);
        later.flat_map(|(_, parts)| parts).collect()
    }

    /// Only the outermost script speaks to users who are logged in.
    pub fn announces(&self) -> bool {
        self.depth == 0 && self.parent.is_none()
    }

    pub fn run_name(&self, key: &BundleKey) -> RunName {
        self.parent.as_ref().map_or_else(
            || RunName::of(key),
            |parent| RunName::nested(key, &parent.run, &parent.step),
        )
    }

    pub(super) fn pass_on(
        &self,
        name: &RunName,
        stage: BundleStage,
        environment: &mut Environment,
    ) {
        environment.set(DEPTH, (self.depth + 1).to_string());
        environment.set(RUN, name.as_str());
        environment.set(
            OUTERMOST_RUN,
            self.parent.as_ref().map_or(name, |parent| &parent.outermost_run).as_str(),
        );
        environment.set(STAGE, if stage == BundleStage::Image { "image" } else { "boot" });
    }
}

/// The variables by which the processes of one step can be told from all others.
pub fn marks(run: &RunName, step: &str) -> [String; 2] {
    [format!("{RUN}={run}"), format!("{STEP_VARIABLE}={step}")]
}

/// The ids of a run's steps that have started a bundle which failed, at any depth.
pub fn failed_nested_runs(own: &RunName) -> Result<Vec<String>> {
    let runs = records::runs(Some(own))?;
    let failed = runs.iter().filter(|run| run.report().state == State::Failed);
    let parents = failed.filter_map(|run| {
        let parent_of = |name| runs.iter().find(|run| run.name() == name)?.began.parent.as_ref();
        let mut chain =
            std::iter::successors(run.began.parent.as_ref(), |parent| parent_of(&parent.run));
        chain.find(|parent| parent.run == *own)
    });
    Ok(parents.map(|parent| parent.step.clone()).collect())
}
