//! The edits that switch a blueprint to bootpack.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use serde_json::Value;
use similar::TextDiff;

use super::module_files::BUILT_IN_SOURCE;
use super::toolkit::ToolkitCopy;
use crate::codes;
use crate::files::{read_file, replace_file};
use crate::spec::{self, Maker, ScriptModule, SpecArgs, Survey, YamlFile};
use crate::text::{listed, printable};

/// The whole file is read again after each edit.
const MOST_BYTES: u64 = 4 << 20;
const MOST_MODULES: usize = 200;

/// Where the blueprint's startup-script modules are to come from.
pub enum Destination<'a> {
    /// A module's `source`.
    Source(&'a str),
    Copy(&'a ToolkitCopy),
}

pub struct Migration<'a> {
    pub args: &'a SpecArgs,
    before: YamlFile,
    pub file: YamlFile,
    /// Of the blueprint as it was.
    pub survey: Survey,
    /// What could not be decided or done, as sentences.
    pub undecided: Vec<String>,
}

impl<'a> Migration<'a> {
    pub fn read(args: &'a SpecArgs) -> Result<Self> {
        let name = args.spec.display();
        let path = if args.spec == Path::new("-") { Path::new("/dev/stdin") } else { &args.spec };
        let bytes = read_file(path, MOST_BYTES)
            .with_code(spec::codes::UNREADABLE_SPEC, || format!("cannot read {name}"))?;
        let survey = args.survey(&bytes)?;
        ensure_with!(
            survey.modules.len() <= MOST_MODULES,
            codes::INPUT_TOO_LARGE,
            "{name} has more than {MOST_MODULES} startup-script modules"
        );
        let file = YamlFile::new(&bytes)
            .with_code(spec::codes::UNREADABLE_SPEC, || format!("{name} is not text"))?;
        Ok(Self { args, before: file.clone(), file, survey, undecided: Vec::new() })
    }

    pub fn switch(&mut self, destination: &Destination) {
        if let Destination::Copy(copy) = destination {
            for (key, value) in [("url", &copy.url), ("version", &copy.version)] {
                if !self.file.set(&format!("/toolkit_modules_{key}"), &value.as_str().into(), &[]) {
                    self.undecided
                        .push(format!("Set `toolkit_modules_{key}: {value}` at the top."));
                }
            }
        }
        let (source, uses_copy) = match destination {
            Destination::Source(source) if !self.survey.uses_copy => (*source, false),
            _ => (BUILT_IN_SOURCE, true),
        };
        let modules = std::mem::take(&mut self.survey.modules);
        let moves =
            |it: &&ScriptModule| it.maker == Maker::Toolkit && !(uses_copy && it.source == source);
        let sources: Vec<_> = modules.iter().filter(moves).map(source_of).collect();
        let mut ours = Vec::new();
        for module in &modules {
            let id = printable(&module.id);
            if module.maker == Maker::Unknown {
                self.undecided.push(format!(
                    "{id} is a fork or a copy of the Toolkit's module, and may have changes of its \
                     own. If it has none, set its `source` to {source} and run this again."
                ));
            } else if !moves(&module) || self.file.set(&source_of(module), &source.into(), &sources)
            {
                ours.push(module);
            } else {
                self.undecided
                    .push(format!("Set the `source` of {id} to {source}: others share it."));
            }
        }
        // An alias comes after its anchor, and must have its own value before the anchor gets one.
        ours.iter().rev().for_each(|module| self.add_settings(module));
        self.survey.modules = modules;
    }

    fn add_settings(&mut self, module: &ScriptModule) {
        let (id, builders) = (printable(&module.id), listed(&module.builders));
        let is_new = module.maker == Maker::Toolkit;
        if !module.builders.is_empty() && !self.survey.sets(module, "bundle_stage") {
            if module.machines.is_empty() {
                self.require(module, "bundle_stage", "image".into());
            } else {
                self.undecided.push(format!(
                    "The script of {id} goes both to Packer ({builders}) and to VMs ({}). Give \
                     Packer a module of its own, with `bundle_stage: image`.",
                    listed(&module.machines)
                ));
            }
        }
        if is_new && !module.settings.contains("bundle_name") {
            match self.survey.variables.contains("bundle_name") {
                true => self.require(module, "bundle_name", module.id.as_str().into()),
                // Where its settings are shared, `gcluster` gives it the same name.
                false => _ = self.set(module, "bundle_name", &module.id.as_str().into()),
            }
        }
    }

    fn set(&mut self, module: &ScriptModule, name: &str, value: &Value) -> bool {
        self.file.set(&format!("{}/settings/{name}", module.pointer), value, &[])
    }

    pub(super) fn require(&mut self, module: &ScriptModule, name: &str, value: Value) {
        if !self.set(module, name, &value) {
            self.undecided.push(format!(
                "Add `{name}: {value}` to {}, whose settings other modules share through an anchor.",
                printable(&module.id)
            ));
        }
    }

    /// Whether a startup-script module has this `source`, as the file is now.
    pub fn has_source(&self, source: &str) -> Result<bool> {
        Ok(self.args.survey(&self.file.bytes())?.modules.iter().any(|it| it.source == source))
    }

    /// In the unified form, which `patch -p0` applies. Empty when nothing changes.
    pub fn diff(&self) -> String {
        let name = self.args.spec.display().to_string();
        let diff = TextDiff::from_lines(self.before.text(), self.file.text());
        diff.unified_diff().header(&name, &name).to_string()
    }

    pub fn write(&self) -> Result<()> {
        let path = &self.args.spec;
        replace_file(path, &self.file.bytes())
            .with_code(codes::LOCAL_FILE, || format!("cannot write {}", path.display()))
    }
}

fn source_of(module: &ScriptModule) -> String {
    format!("{}/source", module.pointer)
}
