//! Compiles a playbook into steps, or says why it is left to Ansible.
//!
//! `yaml` and `syntax` read it. For each system of `base`, `plays` and `task` then evaluate it, and
//! pass each module's arguments to `commands`, `messages`, `files` or `system`. `steps` merges the
//! results.

mod apt_key;
mod arguments;
mod commands;
mod context;
mod data_files;
mod dialect;
mod facts;
mod files;
mod handlers;
mod invocation;
mod jinja;
mod keywords;
mod messages;
mod needs_ansible;
mod pattern;
mod plays;
mod replacement;
mod short_form;
mod steps;
mod syntax;
mod system;
mod task;
#[cfg(test)]
mod tests;
mod value;
mod variables;
mod yaml;

use anyhow::{Context, Result};
use bootpack_bundle::errors::ErrorCode;
use bootpack_bundle::task::{Operation, System};
use bootpack_bundle::{Arch, Base, Destination, Step};
use serde::Serialize;

use self::data_files::{DataFiles, MOST_TEXT_BYTES, text_of};
use self::dialect::Dialect;
use self::facts::Facts;
use self::invocation::Invocation;
use self::needs_ansible::{NeedsAnsible, leave, reworded};
use self::task::TaskCompiler;
use self::yaml::Document;
use super::packer::Packer;
use crate::spec::codes::NO_APT_KEY;
use crate::spec::{Ansible, Runner, RunnerKind, Spec, uses_ansible};

/// What became of one playbook.
#[derive(Debug, Clone, Serialize)]
pub struct Verdict {
    pub runner: Destination,
    pub compiled: bool,
    /// Why it is left to Ansible. This starts with the line, if one is to blame.
    pub reason: Option<String>,
    pub line: Option<u32>,
    /// A step for each task.
    #[serde(skip)]
    pub steps: Vec<Step>,
}

/// A verdict for each playbook among `runners`, which are those of one bundle.
pub fn compile_all(spec: &Spec, runners: &[&Runner], packer: &mut Packer) -> Result<Vec<Verdict>> {
    let playbooks =
        runners.iter().enumerate().filter(|(_, it)| it.kind == RunnerKind::AnsibleLocal);
    let verdicts = playbooks.map(|(at, playbook)| {
        check_apt_key(spec, playbook, &runners[..at])?;
        match spec.options.compile_playbooks {
            true => verdict(spec, playbook, &runners[..at], packer),
            false => Ok(Verdict::left(playbook, "`compile_playbooks` is not set", None)),
        }
    });
    verdicts.collect()
}

/// Fails if the playbook would run `apt_key` on a base without it, whatever `compile_playbooks` says.
pub fn check_apt_key(spec: &Spec, playbook: &Runner, earlier: &[&Runner]) -> Result<()> {
    if !spec.base.iter().any(apt_key::is_missing_from) {
        return Ok(());
    }
    apt_key::check_playbook(playbook, &spec.base)?;
    // Only compiling the playbook settles the conditions of its other tasks.
    match verdict(spec, playbook, earlier, &mut Packer::default()) {
        Err(error) if ErrorCode::of(&error) == Some(NO_APT_KEY) => Err(error),
        _ => Ok(()),
    }
}

/// Compiles one playbook, whatever `compile_playbooks` says.
pub fn verdict(
    spec: &Spec,
    playbook: &Runner,
    earlier: &[&Runner],
    packer: &mut Packer,
) -> Result<Verdict> {
    let mut attempt = packer.clone();
    let compiled = compile(spec, playbook, earlier, &mut attempt).map_err(|error| {
        // A download that fails does not matter if a later task leaves the playbook to Ansible.
        let offline = || compile(spec, playbook, earlier, &mut Packer::default()).err();
        if error.is::<NeedsAnsible>() {
            error
        } else {
            offline().filter(|it| it.is::<NeedsAnsible>()).unwrap_or(error)
        }
    });
    let runner = playbook.destination.clone();
    match compiled.map_err(anyhow::Error::downcast) {
        Ok(steps) => {
            *packer = attempt;
            Ok(Verdict { runner, compiled: true, reason: None, line: None, steps })
        }
        Err(Ok(NeedsAnsible { reason, line })) => Ok(Verdict::left(playbook, &reason, line)),
        Err(Err(error)) => Err(error).with_context(|| format!("runner {:?}", runner.as_str())),
    }
}

impl Verdict {
    fn left(playbook: &Runner, reason: &str, line: Option<u32>) -> Self {
        let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
        let (runner, reason) = (playbook.destination.clone(), Some(place + reason));
        Self { runner, compiled: false, reason, line, steps: Vec::new() }
    }
}

/// Whether the bundle needs the Ansible that a playbook brings with it when it is not compiled.
pub fn need_ansible(spec: &Spec, runners: &[&Runner], verdicts: &[Verdict]) -> bool {
    let Ansible { virtualenv_path: venv, version, wheels, .. } = &spec.options.ansible;
    let scripts = runners.iter().filter(|runner| runner.kind == RunnerKind::Shell);
    let tasks = verdicts.iter().flat_map(|it| &it.steps).filter_map(|step| step.action.task());
    let is_asked_for = || {
        let mut commands = tasks.flat_map(|task| &task.operations).filter_map(|operation| {
            if let Operation::Command(command) = operation { Some(&command.argv) } else { None }
        });
        version.is_some()
            || wheels.is_some()
            || scripts.filter_map(|it| text_of(&it.body)).any(|text| uses_ansible(&text, venv))
            || commands.any(|argv| uses_ansible(&argv.join(" ").replacen(" -c ", "\n", 1), venv))
    };
    verdicts.iter().any(|verdict| !verdict.compiled) || !verdicts.is_empty() && is_asked_for()
}

fn compile(
    spec: &Spec,
    runner: &Runner,
    earlier: &[&Runner],
    packer: &mut Packer,
) -> Result<Vec<Step>> {
    let Some(text) = text_of(&runner.body) else {
        leave!(
            "the playbook is not a local file of UTF-8 text, of at most {} MiB",
            MOST_TEXT_BYTES >> 20
        );
    };
    let plays = syntax::plays(&Document::parse(&text)?)?;
    let data_files = DataFiles { playbook: &runner.destination, earlier };
    data_files.refuse_configuration()?;
    let invocation = Invocation::of(runner, &data_files)?;

    let (bases, mut systems) = (distinct_bases(&spec.base), Vec::new());
    for &base in &bases {
        for arch in spec.constraints.arch.map_or(Arch::ALL.to_vec(), |only| vec![only]) {
            let unroll = |facts: &Facts, packer: &mut Packer| {
                plays::unroll(
                    &plays,
                    &mut TaskCompiler::new(facts, &invocation, &data_files, packer),
                )
            };
            let facts = Facts::new(base, arch, &runner.destination, Dialect::New);
            let tasks = unroll(&facts, packer).and_then(|tasks| {
                if facts.reading.has_differed.get() {
                    let facts = Facts::new(base, arch, &runner.destination, Dialect::Old);
                    let old = unroll(&facts, &mut packer.clone());
                    let old = reworded(old, |reason| format!("in ansible-core 2.15, {reason}"))?;
                    plays::require_same(&old, &tasks)?;
                }
                Ok(tasks)
            });
            let depends_on_arch = facts.has_given_arch.get() && spec.constraints.arch.is_none();
            let system = System { base: base.cloned(), arch: depends_on_arch.then_some(arch) };
            let place = if systems.is_empty() { String::new() } else { format!(", on {system}") };
            let tasks = reworded(tasks, |reason| format!("{reason}{place}"))?;
            systems.push((system, tasks));
            if !depends_on_arch {
                break;
            }
        }
    }
    if plays.is_empty() {
        leave!("the playbook has no play");
    }
    Ok(steps::merge(systems, &runner.policy))
}

/// Without those that another covers, so that a machine matches only one. `None` is any system.
fn distinct_bases(bases: &[Base]) -> Vec<Option<&Base>> {
    let is_covered = |base: &Base| {
        let version = base.version.as_deref().unwrap_or_default();
        bases.iter().any(|other| other != base && other.matches(&base.id, version))
    };
    let distinct: Vec<_> = bases.iter().filter(|base| !is_covered(base)).map(Some).collect();
    if distinct.is_empty() { vec![None] } else { distinct }
}
