//! The settings that a blueprint needs once its scripts are bootpack's.
//!
//! Modules are edited last first: an alias must have its own value before its anchor gets one.

use std::collections::HashSet;

use anyhow::Result;

use super::blueprint::{Migration, Setting};
use crate::spec::{
    DEFAULT_PINS_FILE, Machine, Maker, Metadata, OtherModule, REPORTS_KEY, ScriptModule,
};
use crate::text::{listed, printable};

impl Migration<'_> {
    pub fn add_settings(&mut self) {
        let mut modules = self.survey.modules.clone();
        modules.retain(|module| self.ours.contains(&module.id));
        for setting in [Self::ansible, Self::architecture, Self::stage, Self::name] {
            let settings = modules.iter().rev().filter_map(|module| setting(self, module));
            let settings = Vec::from_iter(settings);
            self.require(settings);
        }
        self.pass_on_signing_key(&modules);
        self.allow_reports();
    }

    fn ansible(&mut self, module: &ScriptModule) -> Option<Setting> {
        module.needs_ansible.then(|| Setting::of(module, "install_ansible", true))
    }

    /// Terraform then refuses a bundle that could not boot, before it makes any VM.
    fn architecture(&mut self, module: &ScriptModule) -> Option<Setting> {
        let runs_it = |machine: &&Machine| machine.script_makers.contains(&module.id);
        let machines = Vec::from_iter(self.survey.machines.iter().filter(runs_it));
        let is_all_arm = !machines.is_empty() && machines.iter().all(|machine| machine.is_arm);
        let lacks_it = is_all_arm && !self.survey.sets(module, "constraints");
        lacks_it.then(|| Setting::of(module, "constraints", "arch=arm64"))
    }

    fn stage(&mut self, module: &ScriptModule) -> Option<Setting> {
        if module.builders.is_empty() || self.survey.sets(module, "bundle_stage") {
            return None;
        }
        if module.machines.is_empty() {
            return Some(Setting::of(module, "bundle_stage", "image"));
        }
        self.undecided.push(format!(
            "The script of {} goes both to Packer ({}) and to VMs ({}). Give Packer a module of \
             its own, with `bundle_stage: image`.",
            printable(&module.id),
            listed(&module.builders),
            listed(&module.machines)
        ));
        None
    }

    fn name(&mut self, module: &ScriptModule) -> Option<Setting> {
        if module.maker != Maker::Toolkit || module.settings.contains_key("bundle_name") {
            return None;
        }
        let mut setting = Setting::of(module, "bundle_name", module.id.as_str());
        // Where its settings are shared, `gcluster` gives it the same name, unless a variable does.
        setting.advice.take_if(|_| !self.survey.variables.contains("bundle_name"));
        Some(setting)
    }

    /// A caller's bundle pins the scripts that it wraps, so its key must be as safe as theirs.
    fn pass_on_signing_key(&mut self, modules: &[ScriptModule]) {
        let keys = modules.iter().map(|module| module.settings.get("signing_key")?.as_ref());
        let keys = Vec::from_iter(HashSet::<_>::from_iter(keys));
        let [Some(key)] = keys[..] else { return };
        if self.survey.variables.contains("signing_key") {
            return;
        }
        let callers = (self.survey.others.iter().rev()).filter(|module| {
            self.copied.contains(&module.id) && !module.settings.contains("signing_key")
        });
        let setting = |module: &OtherModule| {
            Setting::new(&module.id, &module.pointer, "signing_key", key.as_str())
        };
        let settings = Vec::from_iter(callers.map(setting));
        self.require(settings);
    }

    /// Without guest attributes, `wait` and `nodes` learn nothing from a VM.
    fn allow_reports(&mut self) {
        let mut settings = Vec::new();
        let mut out_of_reach = Vec::new();
        for machine in self.survey.machines.iter().rev() {
            let Machine { id, pointer, .. } = machine;
            match &machine.metadata {
                _ if !self.runs_ours(machine) => {}
                Metadata::Settled => {}
                Metadata::Mapping => {
                    let name = format!("metadata/{REPORTS_KEY}");
                    settings.push(Setting::new(id, pointer, &name, "TRUE"));
                }
                Metadata::Expression(present) => {
                    // Of two values for a key the later one wins, so the author's does.
                    let merged = format!("$(merge({{\"{REPORTS_KEY}\" = \"TRUE\"}}, {present}))");
                    settings.push(Setting::new(id, pointer, "metadata", merged));
                }
                Metadata::OutOfReach => out_of_reach.insert(0, id.clone()),
            }
        }
        self.require(settings);
        if !out_of_reach.is_empty() {
            self.undecided.push(format!(
                "For `wait` and `nodes` to see the VMs of {}, set `{REPORTS_KEY}=TRUE` in their \
                 metadata or the project's.",
                listed(out_of_reach)
            ));
        }
    }

    pub(super) fn runs_ours(&self, machine: &Machine) -> bool {
        machine.script_makers.iter().any(|id| self.ours.contains(id))
    }

    /// `gcluster` copies a file into the deployment only if the blueprint stages it.
    pub fn stage_pins_file(&mut self) -> Result<()> {
        let mut modules = self.survey.modules.iter();
        let lacks_it = |module: &ScriptModule| {
            self.ours.contains(&module.id) && !self.survey.sets(module, "pins_file")
        };
        let staged = format!("$(ghpc_stage(\"{DEFAULT_PINS_FILE}\"))");
        if modules.any(lacks_it) && !self.file.set("/vars/pins_file", &staged.as_str().into(), &[])
        {
            self.undecided.push(format!("Add `pins_file: {staged}` under `vars`."));
        }
        let path = self.args.folder()?.join(DEFAULT_PINS_FILE);
        if self.file.text().contains(DEFAULT_PINS_FILE) && path.symlink_metadata().is_err() {
            self.new_pins_file = Some(path);
        }
        Ok(())
    }
}
