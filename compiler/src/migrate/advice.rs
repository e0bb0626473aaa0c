//! What a migration leaves to a person: the settings that it offers, and the things to do.

use anyhow::Result;
use bootpack_bundle::errors::ErrorCode;
use serde::Serialize;

use super::blueprint::Migration;
use super::module_files::{LOCAL_SOURCE, LocalModule};
use crate::lower;
use crate::spec::codes::{NOT_PINNED, UNPINNED_DOWNLOAD};
use crate::spec::{Delivery, Maker, Route, ScriptModule, Severity, Spec};
use crate::text::{count, listed, printable, shell_word};

/// Inputs of ours whose names a blueprint may well have used for something else.
const COMMON_NAMES: [&str; 2] = ["base", "constraints"];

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
        let (survey, checked) = (migration.args.survey(&bytes)?, migration.args.check_as(&bytes)?);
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

    pub fn accept(&self, migration: &mut Migration) {
        if self.compile_playbooks {
            migration.require(&self.target, "compile_playbooks", true.into());
        }
        migration.require(&self.target, "base", self.base.as_str().into());
    }

    pub fn sentence(&self) -> String {
        let (module, base) = (printable(&self.module), &self.base);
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

/// `local` is the module beside the blueprint, if the blueprint uses that.
pub fn left_to_do(migration: &Migration, local: Option<&LocalModule>) -> Result<Vec<String>> {
    let bytes = migration.file.bytes();
    let (survey, checked) = (migration.args.survey(&bytes)?, migration.args.check_as(&bytes)?);
    let blueprint = printable(&shell_word(&migration.args.spec.to_string_lossy())).into_owned();
    let mut left = migration.undecided.clone();

    let is_unsigned = |it: &&Delivery| it.route == Route::Wrapped || !it.signed;
    let mut unsigned: Vec<_> =
        survey.deliveries.iter().filter(is_unsigned).map(|it| &it.module).collect();
    unsigned.dedup();
    if !unsigned.is_empty() {
        left.push(format!(
            "The Toolkit's own, unsigned module still makes or wraps the script for {}. To switch \
             those too, add `--toolkit CHECKOUT --into FOLDER`.",
            listed(unsigned)
        ));
    }
    left.extend(survey.unstaged_builders.iter().map(|builder| {
        format!(
            "{} builds an image from a script that is made for booting VMs. Make that script a runner \
             of a startup-script module with `bundle_stage: image`.",
            printable(builder)
        )
    }));
    if migration.survey.modules.iter().any(|module| module.maker == Maker::Toolkit) {
        let captured = COMMON_NAMES.iter().filter(|name| survey.variables.contains(**name));
        left.extend(captured.map(|name| {
            format!("The variable `{name}` now also fills bootpack's setting of that name. Rename it if it means something else.")
        }));
    }

    let problems = checked.report.problems();
    let those = |code: &ErrorCode| problems.iter().filter(|it| it.code == code.name).count();
    if let errors @ 1.. = checked.report.count(Severity::Error) {
        left.push(format!(
            "Fix {}, which `bootpack check {blueprint}` shows.",
            count(errors, "error")
        ));
    }
    left.push(match (those(NOT_PINNED), those(UNPINNED_DOWNLOAD)) {
        (0, 0) => format!(
            "Pins: what scripts download by themselves is not signed. Give such a file a runner with \
             its URL as `source`, and run `bootpack pin {blueprint}`."
        ),
        (0, downloads) => format!(
            "Pins: `bootpack check {blueprint}` shows how to put {} of its scripts under the signature.",
            count(downloads, "download")
        ),
        (urls, _) => format!(
            "Pins: run `bootpack pin {blueprint}` and set `pins_file`, for {}.",
            count(urls, "URL")
        ),
    });
    if survey.modules.is_empty() || survey.modules.iter().any(|it| !survey.sets(it, "signing_key"))
    {
        left.push(
            "The key: each module signs with a key that is in Terraform's state. To keep it out of \
             there, set the variable `signing_key` to a gcpkms:// key version."
                .to_owned(),
        );
    }
    match local {
        Some(LocalModule::Different(folder)) => left.push(format!(
            "{} is not this release's module. To replace it, remove it and run this with --write.",
            folder.display()
        )),
        Some(LocalModule::Missing(folder)) => {
            left.push(format!("--write also puts bootpack's module in {}.", folder.display()));
        }
        Some(LocalModule::Current) | None => {}
    }
    let place = local.map(|_| {
        format!(", and run gcluster in the blueprint's folder, where it finds {LOCAL_SOURCE}")
    });
    left.push(format!(
        "Put this bootpack on PATH wherever Terraform runs{}.",
        place.unwrap_or_default()
    ));
    Ok(left)
}
