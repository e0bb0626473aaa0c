//! Where a finding is written, in a spec or in a file that it names.

use std::env;
use std::path::{Path, PathBuf};

use bootpack_bundle::Step;

use super::findings::{self, Finding, Kind};
use super::spec_findings;
use crate::lower::options::{UNCHECKED_HOST_KEYS_STEP, WORLD_WRITABLE_DOCKER_STEP};
use crate::spec::{Leaf, Spec, WrittenRunner, WrittenText};

#[derive(Default)]
pub struct Place {
    /// From the working folder. `None` for the spec's own file.
    pub source: Option<String>,
    pub line: usize,
}

pub fn of(finding: &Finding, spec: &Spec, role: Option<&str>) -> Place {
    let step = finding.step.as_deref().unwrap_or_default();
    match runner_of(step, spec, role) {
        Some(runner) => in_runner(finding, runner),
        None => Place { source: None, line: in_settings(finding, &spec.review.settings) },
    }
}

/// Runners of different roles can share a destination, and a destination can hold a `#`.
fn runner_of<'a>(step: &str, spec: &'a Spec, role: Option<&str>) -> Option<&'a WrittenRunner> {
    let name = step.strip_prefix(Step::RUNNER_PREFIX)?;
    let is_meant = |runner: &&WrittenRunner| {
        let rest = name.strip_prefix(&runner.destination);
        let has_role = runner.roles.iter().any(|named| Some(named.as_str()) == role);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
            && (runner.roles.is_empty() || has_role)
    };
    spec.review.runners.iter().filter(is_meant).max_by_key(|runner| runner.destination.len())
}

fn in_runner(finding: &Finding, runner: &WrittenRunner) -> Place {
    let in_spec = |line| Place { source: None, line };
    let line = finding.task_line.or(finding.line);
    let blamed = runner.leaves.iter().find(|leaf| shows(leaf, finding.kind));
    if let (None, Some(leaf)) = (line, blamed) {
        return in_spec(leaf.line);
    }
    match &runner.text {
        WrittenText::Lines(lines) => {
            let wanted = line.map(|line| (lines.start() + line - 1).min(*lines.end()));
            in_spec(wanted.unwrap_or(runner.line))
        }
        WrittenText::Source(path) => match source_file(finding, runner, path) {
            Some(source) => Place { source: Some(source), line: line.unwrap_or(1) },
            None => {
                let source = runner.leaves.iter().find(|leaf| leaf.name == "source");
                in_spec(source.map_or(runner.line, |leaf| leaf.line))
            }
        },
    }
}

/// `None` for a file in an archive, and for one outside the working folder.
fn source_file(finding: &Finding, runner: &WrittenRunner, source: &Path) -> Option<String> {
    let is_of_runner = finding.task_line.is_none();
    let file = finding.file.as_deref().filter(|_| is_of_runner).map(Path::new);
    let below =
        file.map_or(Some(Path::new("")), |file| file.strip_prefix(&runner.destination).ok())?;
    let path: PathBuf = source.iter().chain(below).collect();
    let path = path.canonicalize().ok().filter(|path| path.is_file())?;
    Some(path.strip_prefix(env::current_dir().ok()?).ok()?.to_str()?.to_owned())
}

fn in_settings(finding: &Finding, settings: &[Leaf]) -> usize {
    let step = finding.step.as_deref().unwrap_or_default();
    let name = match (&finding.setting, step) {
        (Some(name), _) => name,
        (None, WORLD_WRITABLE_DOCKER_STEP) => "docker.world_writable",
        (None, UNCHECKED_HOST_KEYS_STEP) => "configure_ssh_host_patterns",
        // A built-in step's id starts with a word of its setting's name.
        (None, _) => step.split(['.', '-']).next().unwrap_or(step),
    };
    let named = || settings.iter().filter(|leaf| leaf.name.contains(name));
    let blamed =
        named().find(|leaf| spec_findings::makes_public(leaf) || shows(leaf, finding.kind));
    blamed.or(named().next()).map_or(1, |leaf| leaf.line)
}

fn shows(leaf: &Leaf, kind: Kind) -> bool {
    let written = format!("{}: {}", leaf.name, leaf.value);
    findings::search(&written).found.iter().any(|(found, _)| *found == kind)
}
