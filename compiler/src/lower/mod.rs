//! From a spec to the steps of one role and stage.

pub mod options;
mod packer;
#[allow(dead_code, unused_imports, unused_macros)]
pub mod playbooks;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use bootpack_bundle::{
    Action, BundleStage, Content, File, Interpreter, Script, Step, StepStage, Tree,
};
pub use packer::{BlobSource, PackedBlob, Packer};

use crate::spec::{Body, Runner, RunnerKind, Spec};

/// The built-in options' steps, then the author's runners, then an image's clean-up.
pub fn steps(spec: &Spec, packer: &mut Packer) -> Result<Vec<Step>> {
    let mut steps = options::steps(spec, has_playbooks(spec), packer)?;
    for runner in selected_runners(spec) {
        let action = action(runner, packer)
            .with_context(|| format!("runner {:?}", runner.destination.as_str()))?;
        let id = format!("{}{}", Step::RUNNER_PREFIX, runner.destination);
        steps.push(Step { policy: runner.policy.clone(), ..Step::new(id, action) });
    }
    steps.extend(options::closing_steps(spec)?);
    Ok(steps)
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

fn action(runner: &Runner, packer: &mut Packer) -> Result<Action> {
    let (destination, attributes) = (runner.destination.clone(), runner.attributes.clone());
    let content = match &runner.body {
        Body::Inline(bytes) => packer.bytes(bytes.clone()),
        Body::File(path) => packer.file(path)?,
        Body::Secret(version) => Content::Secret(version.clone()),
        Body::Folder(path) => {
            return Ok(Action::Tree(Tree {
                destination,
                attributes,
                entries: packer.folder(path)?,
            }));
        }
    };
    let file = File { destination, attributes, content };
    let interpreter = match runner.kind {
        RunnerKind::Data => return Ok(Action::File(file)),
        RunnerKind::Shell => Interpreter::Shell,
        RunnerKind::AnsibleLocal => Interpreter::Ansible,
    };
    let (args, env, secrets) = (runner.args.clone(), runner.env.clone(), runner.secrets.clone());
    Ok(Action::Script(Script { interpreter, args, env, secrets, file }))
}
