//! What `--dry-run` shows: the steps that would run, and how files and scripts would change.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use bootpack_bundle::{Action, Content, Digest, Scope, Step};
use bootpack_runners::kinds::{self, Check};
use bootpack_runners::{StepContext, Undone, originals};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::outcome::{Outcome, StepOutcome, reason_word};
use crate::engine::LiveBundle;
use crate::planner::{Plan, Undo};
use crate::process::OUTSIDE_STEPS;
use crate::{mask, source};

/// A larger file is only said to differ.
const MOST_DIFF_BYTES: u64 = 1 << 20;

pub fn fill(outcome: &mut Outcome, live: &LiveBundle, plan: &Plan) -> Result<()> {
    outcome.add_undone(live.look(OUTSIDE_STEPS, |it| originals::preview(it, &plan.pruned))?);
    outcome.add_undone(plan.undo.iter().map(|undo| describe(undo, plan)).collect());
    // The file of a secret may outlast the bundle that named it, so every cached one is asked.
    let cached = source::cached_manifests();
    let all = cached.iter().flat_map(|it| &it.steps).flat_map(|step| step.action.contents());
    let secrets = all.filter(|(_, content)| matches!(content, Content::Secret(_)));
    let current = live.earlier_steps();
    let earlier: HashMap<_, _> =
        current.iter().flat_map(|step| step.action.contents()).chain(secrets).collect();
    let mut triggered = BTreeSet::new();
    for (at, planned) in plan.steps.iter().enumerate() {
        if !planned.decision.has_work() && !triggered.contains(&at) {
            continue;
        }
        let step = planned.step;
        let (check, diff) = live.look(&step.id, |context| {
            (kinds::check(&step.action, context), diffs(step, &earlier, context))
        });
        let detail = match check {
            Ok(Check::InPlace) => Some("the machine has this already".to_owned()),
            Ok(Check::Differs(how)) => {
                triggered.extend(planned.watchers.iter().copied());
                Some(how)
            }
            Ok(Check::CannotTell(_)) => None,
            // An earlier step may yet make what it lacks, such as the file's owner.
            Err(error) => Some(mask::text(&format!("it cannot be compared yet: {error:#}"))),
        };
        let (id, reason, diff) =
            (step.id.clone(), reason_word(planned.decision), mask::text(&diff?));
        outcome.steps.push(StepOutcome { id, reason, outcome: None, detail, diff, nested: None });
        if step.policy.reboot {
            outcome.reboot_owed.get_or_insert_with(|| step.id.clone());
        }
    }
    Ok(())
}

fn describe(undo: &Undo, plan: &Plan) -> Undone {
    match undo {
        Undo::Unset(kinds::UndoRecord::Config((path, _))) => {
            Undone::Reverted(format!("take back the change to {}", path.display()))
        }
        Undo::Unset(kinds::UndoRecord::Units(name)) => Undone::Reverted(format!("disable {name}")),
        Undo::Removed { id, records } if !records.is_empty() && !plan.taken_back.contains(id) => {
            Undone::Kept(format!("{id} is gone, and what it did stays"))
        }
        Undo::Removed { id, .. } if plan.taken_back.contains(id) && !plan.pruned.contains(id) => {
            Undone::Reverted(format!("undo {id}, as far as that can be done"))
        }
        _ => Undone::NothingToDo,
    }
}

/// A file is compared with the machine's, and a script or a temporary file with its last version.
fn diffs(
    step: &Step,
    earlier: &HashMap<String, &Content>,
    context: &StepContext,
) -> Result<String> {
    let is_part = matches!(&step.action, Action::Config(it) if it.scope != Scope::File);
    let mut text = String::new();
    for (path, content) in step.action.contents() {
        let before = earlier.get(&path).copied();
        let is_shown =
            |content: &Content| content.measure().is_some_and(|it| it.1 <= MOST_DIFF_BYTES);
        // A secret has no size, and the file that held one is not shown either.
        if !is_shown(content) || before.is_some_and(|before| !is_shown(before)) {
            continue;
        }
        let old = match path.starts_with('/') && step.action.script().is_none() && !is_part {
            true => read_small_file(&path),
            false => before.map_or(Some(Vec::new()), |before| context.read(before).ok()),
        };
        let is_same = |old: &Vec<u8>| content.measure().is_some_and(|it| it.0 == Digest::of(old));
        if let Some(old) = old.filter(|old| !is_same(old)) {
            let shown = unified_diff(&path, &old, &context.read(content)?);
            text += &shown.unwrap_or_else(|_| format!("{path} changes; install diff to see how\n"));
        }
    }
    Ok(text)
}

/// Empty for a file that is missing, and `None` for what is no small file.
fn read_small_file(path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => {
            let is_small = |it: std::fs::Metadata| it.is_file() && it.len() <= MOST_DIFF_BYTES;
            let file = opened.ok().filter(|file| file.metadata().is_ok_and(is_small))?;
            file.take(MOST_DIFF_BYTES).read_to_end(&mut bytes).ok()?;
        }
    }
    Some(bytes)
}

/// The machine's `diff` does this, since a library would add to every boot's download.
fn unified_diff(path: &str, old: &[u8], new: &[u8]) -> Result<String> {
    let in_memory = |bytes| {
        let mut file = File::from(memfd_create("diff", MFdFlags::empty())?);
        file.write_all(bytes)?;
        anyhow::Ok(file)
    };
    let files = [in_memory(old)?, in_memory(new)?];
    let output = Command::new("diff")
        .args(["-u", "--label", path, "--label", &format!("{path} (new)")])
        .args(files.iter().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd())))
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
