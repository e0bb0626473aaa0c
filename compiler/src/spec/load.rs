//! The arguments that every command with a spec shares, and the reading that they start.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use bootpack_bundle::BundleKey;

use super::expand::Expanded;
use super::report::{Report, Severity};
use super::validate::{Dialect, Purpose, Validator};
use super::value::{Entry, Node, Value, put};
use super::{Publishing, Spec, read};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SpecArgs {
    /// A YAML or JSON spec, a .tfvars file or a blueprint; - for standard input
    #[arg(value_name = "SPEC")]
    pub spec: PathBuf,
    #[command(flatten)]
    pub choices: SpecChoices,
}

/// The flags of [`SpecArgs`], for commands whose argument may be a spec or something else.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the spec")]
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
    /// Give the value of another module's output
    #[arg(long, value_name = "MODULE.OUTPUT=VALUE")]
    pub set: Vec<String>,
    /// Include the runners of this role, beside those that have none
    #[arg(long, value_name = "NAME")]
    pub role: Option<String>,
    /// Whether the bundle boots VMs or builds an image
    #[arg(long, value_parser = ["boot", "image"])]
    pub stage: Option<String>,
}

/// What `check` found.
pub struct Checked {
    pub report: Report,
    /// The ids of a blueprint's modules that were checked.
    pub modules: Vec<String>,
}

struct Reading {
    report: Report,
    folder: PathBuf,
    /// Several only when checking a blueprint.
    modules: Vec<(Option<String>, Node, Spec)>,
}

impl SpecArgs {
    /// Reads the spec for building a bundle, and prints its problems.
    pub fn load(&self) -> Result<Spec> {
        Ok(self.read_one(Purpose::Build)?.2)
    }

    /// Reads only whose bundle it is and where it is kept, so that missing sources and open
    /// runners do not matter. Of [`Publishing`], labels, viewers and local files are left unset.
    pub fn locate(&self) -> Result<(BundleKey, Publishing)> {
        let (_, _, spec) = self.read_one(Purpose::Locate)?;
        Ok((spec.key, spec.publishing))
    }

    /// The evaluated settings as a JSON spec.
    pub fn expand(&self) -> Result<String> {
        let (folder, settings, _) = self.read_one(Purpose::Expand)?;
        Ok(serde_json::to_string_pretty(&Expanded::settings(&settings, &folder))? + "\n")
    }

    pub fn check(&self) -> Result<Checked> {
        let Reading { report, modules, .. } = self.read(Purpose::Check)?;
        Ok(Checked { report, modules: modules.into_iter().filter_map(|(id, ..)| id).collect() })
    }

    fn read_one(&self, purpose: Purpose) -> Result<(PathBuf, Node, Spec)> {
        let Reading { report, folder, mut modules } = self.read(purpose)?;
        report.print();
        match (report.count(Severity::Error), modules.pop()) {
            (0, Some((_, settings, spec))) => Ok((folder, settings, spec)),
            (1, _) => bail!("{} has 1 error", self.spec.display()),
            (errors, _) => bail!("{} has {errors} errors", self.spec.display()),
        }
    }

    fn read(&self, purpose: Purpose) -> Result<Reading> {
        let mut report = Report::default();
        let mut settings = read::file(&self.spec, &mut report)?;
        let file = path::absolute(&self.spec).context("cannot find the working folder")?;
        let folder = file.parent().unwrap_or(Path::new("/")).to_owned();
        if let Value::Map(entries) = &mut settings.value {
            for (name, value) in
                [("bundle_role", &self.choices.role), ("bundle_stage", &self.choices.stage)]
            {
                if let Some(value) = value {
                    let span = report.add_source("command line", value);
                    put(
                        entries,
                        Entry {
                            key: name.into(),
                            key_span: span,
                            node: Value::Text(value.as_str().into()).at(span),
                        },
                    );
                }
            }
        }
        let spec =
            Validator { report: &mut report, folder: &folder, purpose, dialect: Dialect::Spec }
                .spec(&settings);
        Ok(Reading { report, folder, modules: vec![(None, settings, spec)] })
    }
}
