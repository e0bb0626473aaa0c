//! From one of the author's runners to its action.

use std::collections::BTreeMap;

use anyhow::Result;
use bootpack_bundle::{
    Absent, Action, Content, Destination, File, Interpreter, Playbook, Script, ScriptAs, Step,
    Watching,
};

use super::packer::Packer;
use crate::spec::{Body, Runner, RunnerKind};

pub fn step_id(destination: &Destination) -> String {
    format!("{}{destination}", Step::RUNNER_PREFIX)
}

/// `earlier` holds the bundle's steps so far. For a compiled playbook, they end with its tasks.
pub fn action(
    runner: &Runner,
    is_compiled: bool,
    earlier: &[Step],
    packer: &mut Packer,
) -> Result<Action> {
    let work = match work(runner, packer)? {
        Action::Script(script) if is_compiled => Action::Playbook(Playbook { script }),
        work => work,
    };
    Ok(watching(packer.with_origins(work), runner, earlier))
}

/// A runner that is watched, and is not in this role's bundle, does not count.
fn watching(action: Action, runner: &Runner, earlier: &[Step]) -> Action {
    let ids = runner.watch.iter().map(step_id);
    let steps = ids.filter_map(|id| earlier.iter().rfind(|step| step.id == id));
    let watched: BTreeMap<_, _> = steps.map(|step| (step.id.clone(), step.fingerprint())).collect();
    if watched.is_empty() {
        return action;
    }
    Action::Watching(Watching { watched, action: Box::new(action) })
}

fn work(runner: &Runner, packer: &mut Packer) -> Result<Action> {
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
    let (args, env, secrets) = (runner.args.clone(), runner.env.clone(), runner.secrets.clone());
    let script = Script { interpreter, args, env, secrets, file };
    Ok(match (runner.user.clone(), runner.cwd.clone()) {
        (None, None) => Action::Script(script),
        (user, cwd) => Action::ScriptAs(ScriptAs { user, cwd, script }),
    })
}
