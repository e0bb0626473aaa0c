//! From a spec to the steps of one role and stage.

mod downloads;
pub mod options;
mod packer;
mod playbooks;
mod runner;
mod script_downloads;
pub mod sources;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use bootpack_bundle::{BundleStage, Step, StepStage};
pub use downloads::{remotes, remotes_of_tasks};
pub use packer::Packer;
pub use playbooks::Verdict;
pub use script_downloads::script_downloads;
pub use sources::{BlobSource, PackedBlob};

use crate::spec::{Body, Runner, RunnerKind, Spec};

/// The built-in options' steps, then the author's runners, then an image's clean-up.
pub fn steps(spec: &Spec, packer: &mut Packer) -> Result<Vec<Step>> {
    Ok(steps_and_verdicts(spec, packer)?.0)
}

/// [`steps`], and for each playbook whether it was compiled.
pub fn steps_and_verdicts(spec: &Spec, packer: &mut Packer) -> Result<(Vec<Step>, Vec<Verdict>)> {
    packer.pins = spec.pins.clone();
    let runners: Vec<_> = selected_runners(spec).collect();
    let mut verdicts = playbooks::compile_all(spec, &runners, packer)?;
    let needs_ansible =
        playbooks::need_ansible(spec, &runners, &verdicts) || boots_need_ansible(spec)?;
    let mut steps = options::steps(spec, needs_ansible, packer)?;
    for runner in runners {
        let compiled =
            verdicts.iter_mut().find(|it| it.compiled && it.runner == runner.destination);
        let is_compiled = compiled.map(|verdict| steps.append(&mut verdict.steps)).is_some();
        let step = runner::step(runner, is_compiled, &steps, packer)
            .with_context(|| format!("runner {:?}", runner.destination.as_str()))?;
        steps.push(step);
    }
    script_downloads::add_packages_step(spec, &mut steps);
    steps.iter_mut().for_each(|step| packer.keep_fingerprint(step));
    steps.extend(options::closing_steps(spec)?);
    Ok((steps, verdicts))
}

/// What `compile_playbooks` would make of the playbooks of all the spec's roles, each once.
pub fn verdicts_if_compiled(spec: &Spec) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for (at, runner) in spec.runners.iter().enumerate() {
        if runner.kind == RunnerKind::AnsibleLocal {
            let role = runner.roles.first();
            let has_role = |it: &&Runner| {
                it.roles.is_empty() || role.is_some_and(|role| it.roles.contains(role))
            };
            let earlier: Vec<_> = spec.runners[..at].iter().filter(has_role).collect();
            verdicts.push(playbooks::verdict(spec, runner, &earlier, &mut Packer::default())?);
        }
    }
    Ok(verdicts)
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
fn boots_need_ansible(spec: &Spec) -> Result<bool> {
    if spec.stage == BundleStage::Boot {
        return Ok(false);
    }
    let at_boot = Spec { stage: BundleStage::Boot, ..spec.clone() };
    let runners: Vec<_> = selected_runners(&at_boot).collect();
    let verdicts = playbooks::compile_all(&at_boot, &runners, &mut Packer::default())?;
    Ok(playbooks::need_ansible(&at_boot, &runners, &verdicts))
}

fn may_be_baked(runner: &Runner) -> bool {
    let leaves_a_secret =
        matches!(runner.body, Body::Secret(_)) && !runner.destination.is_temporary();
    runner.policy.stage != StepStage::Boot && !leaves_a_secret
}
