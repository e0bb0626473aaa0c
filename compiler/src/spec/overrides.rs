//! Values from the command line and the deployment file.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;

use super::model::DeployedValues;
use super::read;
use super::report::Report;
use super::value::{Entry, Node, Span, Value, merge};
use crate::spec::codes;

/// The flags that every command with a spec takes.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct SpecChoices {
    /// The blueprint's startup-script module to use, if it has several
    #[arg(long, value_name = "ID")]
    pub module: Option<String>,
    /// Set a blueprint's variable or a spec's setting; repeat it, or separate with commas
    #[arg(long, value_name = "NAME=VALUE")]
    pub vars: Vec<String>,
    /// A file whose `vars` override the blueprint's
    #[arg(long, short = 'd', value_name = "FILE")]
    pub deployment_file: Option<PathBuf>,
    /// Give the value of another module's output, or @FILE to read it from a file
    #[arg(long, value_name = "MODULE.OUTPUT=VALUE")]
    pub set: Vec<String>,
    /// Other modules' outputs, as `terraform output -json` prints them; repeat it for each group
    #[arg(long, value_name = "FILE")]
    pub outputs: Vec<PathBuf>,
    /// Include the runners of this role, beside those that have none
    #[arg(long, value_name = "NAME")]
    pub role: Option<String>,
    /// Whether the bundle boots VMs or builds an image
    #[arg(long, value_parser = ["boot", "image"])]
    pub stage: Option<String>,
    /// From the deployment that a blueprint is compared with.
    #[arg(skip)]
    pub deployed: Option<DeployedValues>,
}

pub struct Overrides {
    /// From the deployment file.
    pub file_variables: Vec<Entry>,
    /// From `--vars`.
    pub variables: Vec<Entry>,
    /// From `--set`, keyed `MODULE.OUTPUT`.
    pub outputs: Vec<Entry>,
    /// From `--outputs`, keyed the same way or by the root module's name for them.
    pub file_outputs: Vec<Entry>,
    /// From `--role` and `--stage`, keyed by the settings that they replace.
    pub settings: Vec<Entry>,
    /// With the blueprint as it was deployed.
    pub deployed: Option<(DeployedValues, Node)>,
}

impl Overrides {
    pub fn read(choices: &SpecChoices, report: &mut Report) -> Result<Self> {
        let mut file_variables = Vec::new();
        if let Some(path) = &choices.deployment_file {
            let file = read::file(path, report)?;
            let is_variables = |name| matches!(name, "vars" | "terraform_backend_defaults");
            let vars = file.get("vars");
            if matches!(file.value, Value::Bare(_) | Value::Text(_) | Value::List(_))
                || vars.is_some_and(|vars| !matches!(vars.value, Value::Map(_)))
                || (vars.is_none() && file.entries().iter().any(|entry| !is_variables(&entry.key)))
            {
                let message = "a deployment file holds its variables in a mapping under `vars`";
                report
                    .error(codes::WRONG_TYPE, file.span, message)
                    .hint("start with `vars:` and indent them");
            }
            // A null there is a blank to fill in, not a value.
            let given = vars.into_iter().flat_map(|vars| vars.entries());
            file_variables.extend(given.filter(|entry| !entry.node.is_null()).cloned());
        }

        let mut variables = Vec::new();
        for argument in &choices.vars {
            let source = report.add_source("--vars", argument);
            for range in assignments(argument) {
                let entry = assignment(&argument[range.clone()], source.with(range), report);
                variables.push(entry.with_code(codes::SPEC_FLAG, || "--vars takes NAME=VALUE")?);
            }
        }

        let mut outputs = Vec::new();
        for argument in &choices.set {
            let usage = "--set takes MODULE.OUTPUT=VALUE; for a variable or setting, use --vars";
            let entry = assignment(argument, report.add_source("--set", argument), report);
            let mut entry = entry.with_code(codes::SPEC_FLAG, || usage)?;
            if let Some(path) = argument.split_once('=').and_then(|it| it.1.strip_prefix('@')) {
                entry.node = read::value_in(path.as_ref(), report)?;
            }
            ensure_with!(entry.key.matches('.').count() == 1, codes::SPEC_FLAG, "{usage}");
            outputs.push(entry);
        }

        let mut file_outputs = Vec::new();
        for path in &choices.outputs {
            file_outputs.extend(terraform_outputs(&read::file(path, report)?, report));
        }

        let flags =
            [("--role", "bundle_role", &choices.role), ("--stage", "bundle_stage", &choices.stage)];
        let settings = flags.into_iter().filter_map(|(flag, setting, value)| {
            let value = value.as_deref()?;
            let key_span = report.add_source(flag, value);
            Some(Entry {
                key: setting.into(),
                key_span,
                node: Value::Text(value.into()).at(key_span),
            })
        });
        let settings = settings.collect();
        let (variables, outputs) = (merge(variables), merge(outputs));
        let deployed = (choices.deployed.clone()).map(|values| {
            read::file(&values.expanded_blueprint, report).map(|file| (values, file))
        });
        Ok(Self {
            deployed: deployed.transpose()?,
            file_variables,
            variables,
            outputs,
            file_outputs: merge(file_outputs),
            settings,
        })
    }
}

/// An output that is a mapping may be a whole module, so its entries count as that one's outputs.
fn terraform_outputs(file: &Node, report: &mut Report) -> Vec<Entry> {
    let value_of =
        |output: &Entry| output.node.entries().iter().find(|it| &*it.key == "value").cloned();
    let is_valid = matches!(file.value, Value::Map(_) | Value::Invalid);
    if !is_valid || file.entries().iter().any(|output| value_of(output).is_none()) {
        (report.error(
            codes::WRONG_TYPE,
            file.span,
            "--outputs takes a mapping in which each output has a `value`",
        ))
        .hint("write it with `terraform output -json`, and name no output");
    }
    let mut outputs = Vec::new();
    for output in file.entries() {
        let Some(Entry { node, .. }) = value_of(output) else { continue };
        let inner =
            |it: &Entry| Entry { key: format!("{}.{}", output.key, it.key).into(), ..it.clone() };
        outputs.extend(node.entries().iter().map(inner));
        outputs.push(Entry { node, key: output.key.clone(), key_span: output.key_span });
    }
    outputs
}

fn assignment(text: &str, span: Span, report: &mut Report) -> Option<Entry> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
    let equals = span.start + name.len();
    let node = read::argument(value, span.with(equals + 1..span.end), report);
    Some(Entry { key: name.trim().into(), key_span: span.with(span.start..equals), node })
}

/// Cuts `a=1,b=[x,y],c=p,q` at the commas that lie outside brackets and quotes and before a
/// `NAME=`.
fn assignments(text: &str) -> Vec<std::ops::Range<usize>> {
    let starts_one = |rest: &str| {
        let after =
            rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_- ".contains(c));
        after.len() < rest.len() && after.starts_with('=')
    };
    let (mut ranges, mut start, mut depth, mut quote) = (Vec::new(), 0, 0, None);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) => quote = (c != open || text[..at].ends_with('\\')).then_some(open),
            (None, '"' | '\'') if depth > 0 || text[..at].ends_with('=') => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth -= 1,
            (None, ',') if depth <= 0 && starts_one(&text[at + 1..]) => {
                ranges.push(start..at);
                start = at + 1;
            }
            _ => {}
        }
    }
    ranges.push(start..text.len());
    ranges
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_separate_only_whole_assignments() {
        let parts = ["a=1", "b=[x,y=2]", "c=p,q", "d='r,s=3'", "e=it's", "f="];
        let text = parts.join(",");
        let found: Vec<_> = super::assignments(&text).into_iter().map(|at| &text[at]).collect();
        assert_eq!(found, parts);
    }
}
