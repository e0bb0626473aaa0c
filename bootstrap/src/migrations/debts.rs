//! What the first two releases owed, and which steps they had run in this boot.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::report::Outcome;
use bootpack_bundle::{Digest, Step};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{RunName, disk};

use crate::applied::{Note, Ran, RunState};
use crate::identity::BootId;
use crate::journal::{Run, records};
use crate::paths;

/// It has a folder for each run, with an empty file for each restart.
const RESTARTS: &str = "/run/bootpack/owed";
/// It has a folder for each run, with an empty file for each handler that is notified.
const HANDLERS: &str = "/var/lib/bootpack/state";

pub fn take_over(
    run: &RunName,
    steps: &[Step],
    last_run: Option<&Run>,
    state: &RunState,
) -> Result<()> {
    let boot = BootId::current().0;
    let mut debts = Vec::from_iter(steps.iter().filter_map(|step| notified_handler(run, step)));
    for file in disk::entries(Path::new(RESTARTS).join(run.as_str())) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        debts.extend(name.strip_prefix("restart.").map(|unit| Debt::Restart(unit.to_owned())));
        debts.extend((name == "reload").then_some(Debt::Reload));
    }
    let reboot = fs::read_to_string(paths::control(run, "reboot-due")).unwrap_or_default();
    debts
        .extend(reboot.strip_prefix(&format!("{boot} ")).map(|step| Debt::Reboot(step.to_owned())));
    state.add(&debts)?;

    let has_record = records::read(&paths::record(run))?.is_some();
    if let Some(last) = last_run.filter(|last| has_record && last.report().boot_id == boot) {
        state.note(Note::Begun);
        for step in &last.report().steps {
            let went_well =
                matches!(step.outcome, Outcome::Succeeded | Outcome::Unchanged | Outcome::Skipped);
            let applied = state.applied().step(&step.id).map(|applied| applied.fingerprint);
            if let Some(fingerprint) = applied.filter(|_| went_well) {
                state.note(Note::Succeeded(step.id.clone(), Ran { fingerprint, secrets: None }));
            }
        }
    }
    Ok(())
}

fn notified_handler(run: &RunName, step: &Step) -> Option<Debt> {
    let task = step.action.task()?;
    let name = task.handler.clone()?;
    let file = format!("handler-{}", Digest::of(format!("{}\0{name}", task.playbook)).short());
    let is_notified = Path::new(HANDLERS).join(run.as_str()).join(file).exists();
    is_notified.then(|| Debt::Handler { playbook: step.owner(), name })
}
