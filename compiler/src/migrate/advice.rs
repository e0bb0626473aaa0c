//! What a migration leaves for a person to do.

use anyhow::Result;
use bootpack_bundle::Arch;
use bootpack_bundle::errors::ErrorCode;

use super::blueprint::Migration;
use super::folder::State;
use crate::executables::ExecutableArgs;
use crate::spec::codes::{NOT_PINNED, UNPINNED_DOWNLOAD};
use crate::spec::{Maker, Report, Severity};
use crate::text::{count, listed, printable, shell_word};

/// Inputs of ours whose names a blueprint may well have used for something else.
const COMMON_NAMES: [&str; 2] = ["base", "constraints"];

/// `report` is what `check` says of the edited blueprint.
pub fn left_to_do(
    migration: &Migration,
    report: &Report,
    has_toolkit: bool,
    executables: &ExecutableArgs,
) -> Result<Vec<String>> {
    let survey = &migration.survey;
    let mut left = migration.undecided.clone();
    if !has_toolkit {
        left.extend(callers_to_switch(migration));
    }
    if migration.ours.is_empty() {
        return Ok(left);
    }
    left.extend(survey.unstaged_builders.iter().map(|builder| {
        format!(
            "{} builds an image from a script that is made for booting VMs. Make that script a runner \
             of a startup-script module with `bundle_stage: image`.",
            printable(builder)
        )
    }));
    if survey.modules.iter().any(|module| module.maker == Maker::Toolkit) {
        let captured = COMMON_NAMES.iter().filter(|name| survey.variables.contains(**name));
        left.extend(captured.map(|name| {
            format!("The variable `{name}` now also fills bootpack's setting of that name. Rename it if it means something else.")
        }));
    }
    left.extend(missing_architecture(migration, executables)?);
    left.extend(problems(migration, report));
    left.extend(keys_in_state(migration));
    let changed = migration.folders.iter().filter(|folder| folder.state == State::Changed);
    left.extend(changed.map(|folder| {
        format!(
            "{} is not this release's module. To replace it, remove it and run this with --write.",
            folder.path.display()
        )
    }));
    let place = match migration.folders.is_empty() {
        true => "",
        false => ", and run gcluster in the blueprint's folder, where its local sources start",
    };
    left.push(format!("Put this bootpack on PATH wherever Terraform runs{place}."));
    Ok(left)
}

fn callers_to_switch(migration: &Migration) -> Option<String> {
    if migration.survey.uses_git_copy {
        return Some(
            "`toolkit_modules_url` names a git copy from an earlier bootpack, with which `terraform \
             destroy` empties Spack's and Ramble's buckets. To leave it, add `--toolkit CHECKOUT`."
                .to_owned(),
        );
    }
    let callers = (migration.survey.others.iter())
        .filter(|module| module.makes_script && module.maker == Maker::Toolkit);
    let ids = Vec::from_iter(callers.map(|module| &module.id));
    (!ids.is_empty()).then(|| {
        format!(
            "The Toolkit's own, unsigned module still makes or wraps the script for {}. To switch \
             those too, add `--toolkit CHECKOUT`.",
            listed(ids)
        )
    })
}

fn missing_architecture(
    migration: &Migration,
    executables: &ExecutableArgs,
) -> Result<Option<String>> {
    let machines = migration.survey.machines.iter();
    let arm = machines.filter(|machine| machine.is_arm && migration.runs_ours(machine));
    let ids = Vec::from_iter(arm.map(|machine| &machine.id));
    let cannot_boot = !ids.is_empty() && !executables.load()?.contains_key(&Arch::Arm64);
    Ok(cannot_boot.then(|| {
        format!(
            "This build of bootpack cannot boot the Arm machines of {}. Deploy with a release's \
             build, or name a bootpack-vm for arm64 in BOOTPACK_VM_BINARY.",
            listed(ids)
        )
    }))
}

fn problems(migration: &Migration, report: &Report) -> Vec<String> {
    let blueprint = printable(&shell_word(&migration.args.spec.to_string_lossy())).into_owned();
    let problems = report.problems();
    let with_code =
        |code: &ErrorCode| problems.iter().filter(|problem| problem.code == code.name).count();
    let mut left = Vec::new();
    if let errors @ 1.. = report.count(Severity::Error) {
        let errors = count(errors, "error");
        left.push(format!("Fix {errors}, which `bootpack check {blueprint}` shows."));
    }
    if let urls @ 1.. = with_code(NOT_PINNED) {
        left.push(format!("Pins: run `bootpack pin {blueprint}`, for {}.", count(urls, "URL")));
    }
    if let downloads @ 1.. = with_code(UNPINNED_DOWNLOAD) {
        left.push(format!(
            "Pins: `bootpack check {blueprint}` shows how to put {} of its scripts under the signature.",
            count(downloads, "download")
        ));
    }
    left
}

fn keys_in_state(migration: &Migration) -> Option<String> {
    let survey = &migration.survey;
    let pointers = (survey.modules.iter().map(|module| (&module.id, &module.pointer)))
        .chain(survey.others.iter().map(|module| (&module.id, &module.pointer)));
    let values = migration.file.values();
    let has_no_key = |(id, pointer): &(&String, &String)| {
        migration.ours.contains(*id)
            && values
                .pointer(&format!("{pointer}/settings/signing_key"))
                .is_none_or(|key| key.is_null())
    };
    let ids = Vec::from_iter(pointers.filter(has_no_key).map(|(id, _)| id));
    (!ids.is_empty() && !survey.variables.contains("signing_key")).then(|| {
        format!(
            "The key: Terraform's state holds the key that signs for {}. To keep it out of there, \
             set the variable `signing_key` to a gcpkms:// key version.",
            listed(ids)
        )
    })
}
