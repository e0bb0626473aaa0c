//! From a spec to the steps of one role and stage.

pub mod options;
mod packer;
#[allow(dead_code, unused_imports, unused_macros)]
pub mod playbooks;
mod runner;
pub mod sources;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use bootpack_bundle::{BundleStage, Step, StepStage};
pub use packer::Packer;
pub use sources::{BlobSource, PackedBlob};

use crate::spec::{Body, Remote, Runner, RunnerKind, Spec};

/// The built-in options' steps, then the author's runners, then an image's clean-up.
pub fn steps(spec: &Spec, packer: &mut Packer) -> Result<Vec<Step>> {
    packer.pins = spec.pins.clone();
    let mut steps = options::steps(spec, has_playbooks(spec), packer)?;
    for runner in selected_runners(spec) {
        let action = runner::action(runner, &steps, packer)
            .with_context(|| format!("runner {:?}", runner.destination.as_str()))?;
        let id = runner::step_id(&runner.destination);
        steps.push(Step { policy: runner.policy.clone(), ..Step::new(id, action) });
    }
    steps.extend(options::closing_steps(spec)?);
    Ok(steps)
}

/// The URLs that the bundles of all the spec's roles carry.
pub fn remotes(spec: &Spec) -> Result<Vec<Remote>> {
    let mut remotes: Vec<_> =
        spec.runners.iter().filter_map(|it| it.body.remote().cloned()).collect();
    let playbooks = spec.runners.iter().filter(|runner| runner.kind == RunnerKind::AnsibleLocal);
    let roles = playbooks.flat_map(|runner| match runner.roles.is_empty() {
        true => vec![None],
        false => runner.roles.iter().cloned().map(Some).collect(),
    });
    for role in std::collections::BTreeSet::from_iter(roles) {
        let (mut of_role, mut packer) = (spec.clone(), Packer::default());
        (of_role.key.role, of_role.stage) = (role, BundleStage::Boot);
        steps(&of_role, &mut packer)?;
        remotes.append(&mut packer.remotes);
    }
    Ok(remotes)
}

/// The runners that belong in the bundle of the spec's role and stage.
pub fn selected_runners(spec: &Spec) -> impl Iterator<Item = &Runner> {
    spec.runners.iter().filter(|runner| {
        let has_role = spec.key.role.as_ref().is_some_and(|role| runner.roles.contains(role));
        (runner.roles.is_empty() || has_role)
            && (spec.stage == BundleStage::Boot || may_be_baked(runner))
    })
}

/// An image counts the playbooks that it leaves for the boot, so that its VMs find Ansible there.
fn has_playbooks(spec: &Spec) -> bool {
    let at_boot = Spec { stage: BundleStage::Boot, ..spec.clone() };
    selected_runners(&at_boot).any(|runner| runner.kind == RunnerKind::AnsibleLocal)
}

fn may_be_baked(runner: &Runner) -> bool {
    let leaves_a_secret =
        matches!(runner.body, Body::Secret(_)) && !runner.destination.is_temporary();
    runner.policy.stage != StepStage::Boot && !leaves_a_secret
}
