//! From one of the author's runners to its step.

use std::collections::BTreeMap;

use anyhow::Result;
use bootpack_bundle::{
    Absent, Action, Content, Destination, Digest, File, Interpreter, Script, Step, ensure_with,
};

use super::packer::Packer;
use super::sources::playbook_without_credentials;
use crate::spec::{Body, Runner, RunnerKind, codes};

pub fn step_id(destination: &Destination) -> String {
    format!("{}{destination}", Step::RUNNER_PREFIX)
}

/// `earlier` holds the bundle's steps so far. For a compiled playbook, they end with its tasks.
pub fn step(
    runner: &Runner,
    is_compiled: bool,
    earlier: &[Step],
    packer: &mut Packer,
) -> Result<Step> {
    let starred =
        is_compiled.then(|| playbook_without_credentials(runner, &packer.remotes)).flatten();
    let fingerprint_as_written = match starred {
        Some(_) => Some(action(runner, &mut Packer::default())?.fingerprint()),
        None => None,
    };
    let action = action(starred.as_ref().unwrap_or(runner), packer)?;
    let step = Step {
        policy: runner.policy.clone(),
        watched: watched(runner, earlier),
        origins: packer.take_origins(),
        is_compiled,
        fingerprint_as_written,
        ..Step::new(step_id(&runner.destination), action)
    };
    ensure_with!(
        !step.is_check() || step.nested_stub().is_none(),
        codes::CONFLICTING_KEYS,
        "a stub changes the machine, so it cannot have `run: check`; remove `run`, and the checks \
         of its own bundle still run"
    );
    Ok(step)
}

/// A runner that is watched does not count where this role's bundle lacks it, or has it as a check.
fn watched(runner: &Runner, earlier: &[Step]) -> BTreeMap<String, Digest> {
    let ids = runner.watch.iter().map(step_id);
    let steps = ids.filter_map(|id| earlier.iter().rfind(|step| step.id == id));
    steps
        .filter(|step| !step.is_check())
        .map(|step| (step.id.clone(), step.fingerprint()))
        .collect()
}

fn action(runner: &Runner, packer: &mut Packer) -> Result<Action> {
    let (destination, attributes) = (runner.destination.clone(), runner.attributes.clone());
    let content = match &runner.body {
        Body::Inline(bytes) => packer.bytes(bytes.clone()),
        Body::File(path) => packer.file(path)?,
        Body::Remote(remote) => packer.remote_file(remote)?,
        Body::Secret(version) => Content::Secret(version.clone()),
        Body::Folder(path) => return packer.tree(path, destination, attributes),
        Body::Archive { source, strip } => {
            return packer.archive(source, *strip, destination, attributes).map(Action::PackedTree);
        }
        Body::Absent => return Ok(Action::Absent(Absent { destination })),
    };
    let file = File { destination, attributes, content };
    let interpreter = match runner.kind {
        RunnerKind::Data => return Ok(Action::File(file)),
        RunnerKind::Shell => Interpreter::Shell,
        RunnerKind::AnsibleLocal => Interpreter::Ansible,
    };
    Ok(Action::Script(Script {
        interpreter,
        args: runner.args.clone(),
        env: runner.env.clone(),
        secrets: runner.secrets.clone(),
        user: runner.user.clone(),
        cwd: runner.cwd.clone(),
        file,
    }))
}
