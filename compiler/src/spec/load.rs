//! The arguments that every command with a spec shares, and the reading that they start.

use std::path::{self, Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::{ErrorCode, WithCode};
use bootpack_bundle::{BundleKey, bail_with, ensure_with};

use super::blueprint::{self, Delivery, Request, Survey};
use super::expand::Expanded;
use super::model::{Publishing, Spec, TaskDownloads};
use super::overrides::{Overrides, SpecChoices};
use super::recorded::Recorded;
use super::report::{Report, Severity};
use super::validate::{Dialect, Purpose, Validator};
use super::value::{Entry, Node, Value, merge};
use super::{codes, keys, read, written};
use crate::console::note;
use crate::text::{count, listed};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SpecArgs {
    /// A YAML or JSON spec, a .tfvars file or a blueprint; - for standard input
    #[arg(value_name = "SPEC")]
    pub spec: PathBuf,
    #[command(flatten)]
    pub choices: SpecChoices,
}

/// What `check` found.
pub struct Checked {
    pub report: Report,
    /// The ids of a blueprint's modules that were checked.
    pub modules: Vec<String>,
    /// The specs that do not say whether to compile their playbooks, with their modules' ids.
    pub undecided: Vec<(Option<String>, Spec)>,
    pub deliveries: Vec<Delivery>,
    /// Those that pinned specs use.
    pub recordings: Vec<Recorded>,
}

pub(super) struct Evaluated {
    pub report: Report,
    folder: PathBuf,
    /// The id, settings and spec of each module. There are several only when checking a blueprint.
    pub modules: Vec<(Option<String>, Node, Spec)>,
    deliveries: Vec<Delivery>,
}

impl Checked {
    fn of(evaluated: Evaluated, downloads: TaskDownloads) -> Self {
        let Evaluated { mut report, folder, modules, deliveries } = evaluated;
        for (id, settings, spec) in &modules {
            report.subject.module = id.as_deref().map(Into::into);
            let dialect = if id.is_some() { Dialect::Blueprint } else { Dialect::Spec };
            let mut validator = Validator {
                report: &mut report,
                folder: &folder,
                purpose: Purpose::Check,
                dialect,
            };
            validator.check_downloads_of_tasks(settings, spec, downloads);
            validator.check_recordings(settings, spec);
        }
        let ids = modules.iter().filter_map(|(id, ..)| id.clone()).collect();
        let recordings =
            modules.iter().flat_map(|(.., spec)| spec.pinned_recordings()).cloned().collect();
        let undecided =
            modules.into_iter().filter(|(_, it, _)| it.get("compile_playbooks").is_none());
        let undecided = undecided.map(|(id, _, spec)| (id, spec)).collect();
        Self { report, modules: ids, undecided, deliveries, recordings }
    }
}

impl SpecArgs {
    /// Reads the spec for building a bundle, and prints its problems.
    pub fn load(&self) -> Result<Spec> {
        Ok(self.read_one(Purpose::Build)?.2)
    }

    /// Like [`Self::load`], but the settings that only a bucket needs may be open.
    pub fn load_for_no_bucket(&self) -> Result<Spec> {
        Ok(self.read_one(Purpose::BuildLocally)?.2)
    }

    /// Like [`Self::load`], but with no role chosen it does not warn of the runners that have one.
    pub fn load_to_compare(&self) -> Result<Spec> {
        Ok(self.read_one(Purpose::Compare)?.2)
    }

    /// Reads only whose bundle it is and where it is kept, so that missing sources and open
    /// runners do not matter. Of [`Publishing`], labels, viewers and local files are left unset.
    pub fn locate(&self) -> Result<(BundleKey, Publishing)> {
        let (_, _, spec) = self.read_one(Purpose::Locate)?;
        Ok((spec.key, spec.publishing))
    }

    /// The evaluated settings as a JSON spec.
    pub fn expand(&self) -> Result<String> {
        let (folder, mut settings, spec) = self.read_one(Purpose::Expand)?;
        // The default lies beside the spec, and the result may be saved anywhere.
        if let Some(path) = spec.pins.path.to_str().filter(|_| !spec.pins.is_empty()) {
            let (span, node) = (settings.span, Value::Text(path.into()).at(settings.span));
            settings =
                overridden(settings, [&Entry { key: "pins_file".into(), key_span: span, node }]);
        }
        Ok(serde_json::to_string_pretty(&Expanded::settings(&settings, &folder))? + "\n")
    }

    pub fn check(&self, downloads: TaskDownloads) -> Result<Checked> {
        Ok(Checked::of(self.read(Purpose::Check)?, downloads))
    }

    /// Checks `bytes` as if the file held them.
    pub fn check_as(&self, bytes: &[u8], downloads: TaskDownloads) -> Result<Checked> {
        let mut report = Report::default();
        let document = read::document(&self.spec.display().to_string(), bytes, &mut report);
        Ok(Checked::of(self.evaluate(document, report, Purpose::Check)?, downloads))
    }

    /// Reads `bytes` as if the file held them. They must be a blueprint.
    pub fn survey(&self, bytes: &[u8]) -> Result<Survey> {
        let (name, mut report) = (self.spec.display().to_string(), Report::default());
        let document = read::document(&name, bytes, &mut report);
        ensure_with!(
            document.is_unknown() || blueprint::is_blueprint(&document),
            codes::INVALID_SPEC,
            "{name} is no blueprint: it has no `deployment_groups`"
        );
        let overrides = Overrides::read(&self.choices, &mut report)?;
        let given: Vec<_> = overrides.file_variables.iter().chain(&overrides.variables).collect();
        let survey = Survey::of(&document, &given, &self.folder()?, &mut report);
        if let errors @ 1.. = report.count(Severity::Error) {
            report.print();
            bail_with!(codes::INVALID_SPEC, "{name} has {}", count(errors, "error"));
        }
        Ok(survey)
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let file = path::absolute(&self.spec)
            .with_code(codes::UNREADABLE_SPEC, || "cannot find the working folder")?;
        Ok(file.parent().unwrap_or(Path::new("/")).to_owned())
    }

    /// The spec of each module. A runner with an open value may be left out, with a warning.
    pub fn load_to_pin(&self) -> Result<Vec<Spec>> {
        self.read_briefly(Purpose::Pin)
    }

    /// The spec of each module, to look at and never to publish.
    pub fn load_to_show(&self) -> Result<Vec<Spec>> {
        self.read_briefly(Purpose::Show)
    }

    /// Like [`Self::load_to_show`], where a blueprint's module must be chosen.
    pub fn load_one_to_show(&self) -> Result<Spec> {
        let mut specs = self.load_to_show()?;
        ensure_with!(
            specs.len() == 1,
            codes::SEVERAL_MODULES,
            "the blueprint has several startup-script modules; pick one with --module: {}",
            listed(specs.iter().filter_map(|spec| spec.review.module.as_ref()))
        );
        Ok(specs.remove(0))
    }

    /// Where there are several warnings, it only says so: `check` is the place for them.
    fn read_briefly(&self, purpose: Purpose) -> Result<Vec<Spec>> {
        let mut evaluated = self.read(purpose)?;
        let all = evaluated.report.count(Severity::Warning);
        if all > 1 {
            evaluated.report.keep_warnings(is_about_the_command);
        }
        if let left_out @ 1.. = all - evaluated.report.count(Severity::Warning) {
            let warnings = count(left_out, "warning");
            note!("note: {} has {warnings}, which `bootpack check` shows", self.spec.display());
        }
        Ok(self.valid(evaluated)?.modules.into_iter().map(|(.., spec)| spec).collect())
    }

    /// Like [`Self::load_to_show`], for a caller that looks at every role.
    pub fn load_to_review(&self) -> Result<Vec<Spec>> {
        let mut evaluated = self.read(Purpose::Show)?;
        evaluated.report.drop_warnings(codes::ROLE_NOT_CHOSEN);
        Ok(self.valid(evaluated)?.modules.into_iter().map(|(.., spec)| spec).collect())
    }

    /// Reads what Terraform has evaluated for the module `id`, as if it were a file in `group`.
    /// Of the choices, only the role and the stage count.
    pub fn load_deployed(
        id: &str,
        settings: &str,
        group: &Path,
        choices: &SpecChoices,
        is_shown: bool,
    ) -> Result<Spec> {
        let name = format!("settings of {id}");
        let SpecChoices { role, stage, .. } = choices.clone();
        let choices = SpecChoices { role, stage, ..SpecChoices::default() };
        let args = Self { spec: group.join(&name), choices };
        let mut report = Report::default();
        let document = read::document(&name, settings.as_bytes(), &mut report);
        let purpose = if is_shown { Purpose::Show } else { Purpose::BuildLocally };
        let mut evaluated = args.evaluate(document, report, purpose)?;
        // Terraform's plan has shown the warnings.
        evaluated.report.keep_warnings(is_about_the_command);
        let (.., mut spec) =
            args.valid(evaluated)?.modules.pop().expect("a valid file has a module");
        spec.file = None;
        spec.review.module = Some(id.to_owned());
        Ok(spec)
    }

    fn read_one(&self, purpose: Purpose) -> Result<(PathBuf, Node, Spec)> {
        let Evaluated { folder, mut modules, .. } = self.read_valid(purpose)?;
        let (_, settings, spec) = modules.pop().expect("a valid file has a module");
        Ok((folder, settings, spec))
    }

    fn read_valid(&self, purpose: Purpose) -> Result<Evaluated> {
        self.valid(self.read(purpose)?)
    }

    /// Prints the problems, and fails if one is an error.
    fn valid(&self, evaluated: Evaluated) -> Result<Evaluated> {
        evaluated.report.print();
        match evaluated.report.count(Severity::Error) {
            0 if !evaluated.modules.is_empty() => Ok(evaluated),
            errors => bail_with!(
                codes::INVALID_SPEC,
                "{} has {}",
                self.spec.display(),
                count(errors, "error")
            ),
        }
    }

    fn read(&self, purpose: Purpose) -> Result<Evaluated> {
        let mut report = Report::default();
        let document = read::file(&self.spec, &mut report)?;
        self.evaluate(document, report, purpose)
    }

    /// Everything that follows the parsing of the file.
    pub(super) fn evaluate(
        &self,
        document: Node,
        mut report: Report,
        purpose: Purpose,
    ) -> Result<Evaluated> {
        let overrides = Overrides::read(&self.choices, &mut report)?;
        let (folder, module) = (self.folder()?, self.choices.module.as_deref());
        let mut deliveries = Vec::new();
        let mut modules_as_deployed = Vec::new();

        let (dialect, found) = if blueprint::is_blueprint(&document) {
            let request = Request { folder: &folder, module, overrides: &overrides, purpose };
            let found = blueprint::read(&document, &request, &mut report);
            let found = found.inspect_err(|_| report.print())?;
            deliveries = found.deliveries;
            modules_as_deployed = found.modules_as_deployed;
            let found = found.settings.into_iter();
            (Dialect::Blueprint, found.map(|(id, settings)| (Some(id), settings)).collect())
        } else {
            let is_unreadable = document.is_unknown() || document.is_null();
            ensure_with!(
                is_unreadable
                    || (module.is_none()
                        && overrides.outputs.is_empty()
                        && self.choices.outputs.is_empty()),
                codes::SPEC_FLAG,
                "--module, --set and --outputs are for blueprints, and {} has no `deployment_groups`",
                self.spec.display()
            );
            // A deployment file serves other modules too, so it may hold more than settings.
            let is_setting = |entry: &&Entry| keys::setting(&entry.key).is_some();
            let given = overrides.file_variables.iter().filter(is_setting);
            (Dialect::Spec, vec![(None, overridden(document, given.chain(&overrides.variables)))])
        };

        let is_shown = purpose == Purpose::Show;
        let has_placeholders = is_shown && dialect == Dialect::Blueprint;
        let purpose = if is_shown { Purpose::BuildLocally } else { purpose };
        let mut validator = Validator { report: &mut report, folder: &folder, purpose, dialect };
        let modules = found.into_iter().map(|(id, settings)| {
            let mut settings = overridden(settings, &overrides.settings);
            validator.report.subject.module = id.as_deref().map(Into::into);
            let span = settings.span;
            let reader = written::Reader { report: validator.report, span };
            let as_written = is_shown.then(|| reader.leaves_without(&settings, "runners"));
            let placeholders = has_placeholders.then(|| {
                blueprint::fill_with_placeholders(&mut settings, &folder, validator.report)
            });
            let mut spec = Spec { file: Some(self.spec.clone()), ..validator.spec(&settings) };
            (spec.review.module, spec.review.placeholders) =
                (id.clone(), placeholders.unwrap_or_default());
            spec.review.modules_as_deployed.clone_from(&modules_as_deployed);
            if let Some(as_written) = as_written {
                let reader = written::Reader { report: validator.report, span };
                spec.review.settings = as_written;
                spec.review.runners = reader.runners(&settings, &folder);
            }
            (id, settings, spec)
        });
        Ok(Evaluated { modules: modules.collect(), report, folder, deliveries })
    }
}

/// Whether a warning comes from how a command was called, so that `check` would not show it.
fn is_about_the_command(code: &ErrorCode) -> bool {
    code == codes::ROLE_NOT_CHOSEN
}

fn overridden<'a>(mut settings: Node, overrides: impl IntoIterator<Item = &'a Entry>) -> Node {
    if let Value::Map(entries) = &mut settings.value {
        *entries = merge(std::mem::take(entries).into_iter().chain(overrides.into_iter().cloned()));
    }
    settings
}
