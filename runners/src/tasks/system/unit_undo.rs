//! Reversing what a removed task did to the way that a unit starts at boot.
//!
//! Nothing is started or stopped, since that could take a service from under a job.

use anyhow::Result;

use super::note::Note;
use crate::kinds::Undone;
use crate::{Program, StepContext};

/// Call this before `systemctl VERB`, with what `systemctl is-enabled` says.
pub fn note(name: &str, verb: &str, state: &str, step: &StepContext) -> Result<()> {
    let opposite = match (verb, state) {
        ("enable", "disabled") => "disable",
        ("disable", "enabled") => "enable",
        ("mask", _) => "unmask",
        ("unmask", _) => "mask",
        // The verb changes nothing for a unit that is static, and too much of one that is an alias.
        _ => return Ok(()),
    };
    let note = opposites(name, step);
    let earlier = note.read().unwrap_or_default();
    match earlier.lines().any(|noted| noted == opposite || noted == verb) {
        true => Ok(()),
        false => note.write(&format!("{opposite}\n{earlier}")),
    }
}

pub fn undo(name: &str, step: &StepContext) -> Result<Undone> {
    let note = opposites(name, step);
    let Some(verbs) = note.read() else { return Ok(Undone::NothingToDo) };
    let mut undone =
        Undone::Kept(format!("{name} stays as a task left it, although the task is gone"));
    if step.originals.prunes() {
        undone = Undone::Reverted(format!(
            "had systemd {} {name}",
            Vec::from_iter(verbs.lines()).join(" and ")
        ));
        for verb in verbs.lines() {
            let program = Program::new("systemctl").args([verb, "--", name]).captured();
            // The unit may have been removed since, which must not stop every later boot.
            if let Err(error) = step.supervisor.run(&program)?.require_success("systemctl") {
                undone = Undone::Kept(format!("cannot {verb} {name}: {error:#}"));
            }
        }
    }
    note.remove().map(|()| undone)
}

/// The verbs that reverse this step's changes, with the latest first.
fn opposites(name: &str, step: &StepContext) -> Note {
    Note::about(step, "unit", &format!("{} {name}", step.id))
}
