//! What the runner adds to its playbook: variables from `-e`, and an environment.

use std::collections::BTreeMap;

use anyhow::Result;
use bootpack_bundle::Arg;
use bootpack_bundle::task::NodeFact;

use super::data_files::DataFiles;
use super::needs_ansible::{leave, needs_ansible};
use super::value::Value;
use super::yaml::Document;
use super::{short_form, variables};
use crate::spec::Runner;

#[derive(Default)]
pub struct Invocation {
    pub extra_vars: Vec<(String, Value)>,
    pub environment: BTreeMap<String, String>,
    /// `--become`, which a play can override.
    pub becomes: bool,
    /// The number of `-v`.
    pub verbosity: i64,
}

impl Invocation {
    pub fn of(runner: &Runner, data_files: &DataFiles) -> Result<Self> {
        if !runner.secrets.is_empty() || runner.user.is_some() || runner.cwd.is_some() {
            leave!("a runner with `secrets`, `user` or `cwd` is not compiled");
        } else if let Some(name) = runner.env.keys().find(|name| name.starts_with("ANSIBLE_")) {
            leave!("the runner's `env` sets {name}, which changes how Ansible works");
        }
        let words = runner.args.iter().map(|arg| match arg {
            Arg::Literal(word) if !word.contains(NodeFact::MARK) => Ok(word.as_str()),
            Arg::Literal(word) => leave!("the runner's argument `{word}` is not compiled"),
            Arg::Expand { expand } => leave!("the runner's argument `{expand}` expands on the VM"),
        });
        let mut words = words.collect::<Result<Vec<_>>>()?.into_iter();
        let mut invocation = Self { environment: runner.env.clone(), ..Self::default() };
        while let Some(word) = words.next() {
            let attached =
                ["--extra-vars=", "-e=", "-e"].iter().find_map(|it| word.strip_prefix(it));
            let is_verbose = word.strip_prefix("-v").is_some_and(|it| it.chars().all(|c| c == 'v'));
            let definitions = match word {
                "-e" | "--extra-vars" => words.next(),
                "-b" | "--become" => {
                    invocation.becomes = true;
                    continue;
                }
                _ if is_verbose => {
                    invocation.verbosity += word.len() as i64 - 1;
                    continue;
                }
                _ => attached,
            };
            let Some(definitions) = definitions else {
                leave!("the runner's argument `{word}` is not compiled");
            };
            // A line in these would be taken for a line of the playbook.
            let outside = |error| needs_ansible(format!("in the runner's `-e`, {error}"));
            invocation.extra_vars.extend(extra_vars(definitions, data_files).map_err(outside)?);
        }
        Ok(invocation)
    }
}

fn extra_vars(text: &str, data_files: &DataFiles) -> Result<Vec<(String, Value)>> {
    let definitions = if let Some(path) = text.strip_prefix('@') {
        let Some(text) = data_files.text(path) else {
            leave!("what {path} holds is known only on the node");
        };
        mapping(&text)?
    } else if text.starts_with(['{', '[']) {
        mapping(text)?
    } else {
        short_form::parse(text, false)?
    };
    definitions.iter().try_for_each(|(name, _)| variables::check_name(name))?;
    Ok(definitions)
}

fn mapping(text: &str) -> Result<Vec<(String, Value)>> {
    let document = Document::parse(text)?;
    match document.value(&document.root)? {
        Value::Map(definitions) => Ok(definitions),
        _ => leave!("the variables are not a mapping"),
    }
}
