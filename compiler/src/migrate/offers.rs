//! The settings that a migration offers.

use anyhow::Result;
use serde::Serialize;

use super::blueprint::{Migration, Setting};
use crate::lower;
use crate::spec::{Maker, ScriptModule, Spec};
use crate::text::{count, printable};

/// Settings that change what nodes do, so that they are made only when asked for.
#[derive(Serialize)]
pub struct Offer {
    module: String,
    base: String,
    compile_playbooks: bool,
    playbooks_that_compile: usize,
    playbooks: usize,
    #[serde(skip)]
    target: ScriptModule,
}

impl Offer {
    /// For each module of ours that has no `base`, and whose machines' images are known.
    pub fn all(migration: &Migration) -> Result<Vec<Self>> {
        let bytes = migration.file.bytes();
        let survey = migration.args.survey(&bytes)?;
        let checked = migration.args.check_as(&bytes, crate::lower::remotes_of_tasks)?;
        let offer = |module: &ScriptModule| {
            let is_open = module.maker == Maker::Bootpack && !survey.sets(module, "base");
            let systems = module.systems.as_ref().filter(|_| is_open)?;
            let undecided =
                checked.undecided.iter().find(|(id, _)| id.as_ref() == Some(&module.id));
            let verdicts = undecided.and_then(|(_, spec)| {
                let base = systems.iter().filter_map(|system| system.parse().ok()).collect();
                lower::verdicts_if_compiled(&Spec { base, ..spec.clone() }).ok()
            });
            let verdicts = verdicts.unwrap_or_default();
            let compiled = verdicts.iter().filter(|verdict| verdict.compiled).count();
            Some(Self {
                module: module.id.clone(),
                base: systems.join(","),
                compile_playbooks: compiled > 0,
                playbooks_that_compile: compiled,
                playbooks: verdicts.len(),
                target: module.clone(),
            })
        };
        Ok(survey.modules.iter().filter_map(offer).collect())
    }

    pub fn accept_all(offers: &[Self], migration: &mut Migration) {
        // An alias must have its own value before its anchor gets one.
        let last_first = || offers.iter().rev();
        let compiling = last_first().filter(|offer| offer.compile_playbooks);
        migration.require(compiling.map(|it| Setting::of(&it.target, "compile_playbooks", true)));
        migration.require(last_first().map(|it| Setting::of(&it.target, "base", it.base.as_str())));
    }

    pub fn sentence(&self) -> String {
        let module = printable(&self.module);
        let base = &self.base;
        let start =
            format!("{module}: `base: {base}`, so that a VM with another system refuses it");
        match self.compile_playbooks {
            false => format!("{start}."),
            true => format!(
                "{start}, and `compile_playbooks: true`, with which {} of {} would need no Ansible.",
                self.playbooks_that_compile,
                count(self.playbooks, "playbook")
            ),
        }
    }
}
