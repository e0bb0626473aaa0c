//! The step that is one task of a compiled playbook: its loop, its handlers and its keywords.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Error, Result};
use bootpack_bundle::Task;
use bootpack_bundle::errors::ErrorCode;
use bootpack_bundle::task::{Operation, System};

use super::{Applied, Check, StepKind, Undone};
use crate::tasks::handlers::Owed;
use crate::tasks::{node_facts, operation};
use crate::{Finished, Machine, Program, StepContext, Supervisor, codes};

/// These are faults of the bundle or of bootpack, which `ignore_errors` does not cover.
const NEVER_IGNORED: [&ErrorCode; 5] = [
    codes::NOT_SIGNED_BYTES,
    codes::STATE_UNUSABLE,
    codes::STORE_DENIED,
    codes::STORE_MISSING,
    codes::STORE_UNREACHABLE,
];

impl StepKind for Task {
    type UndoRecord = operation::UndoRecord;

    fn check(&self, step: &StepContext) -> Result<Check> {
        if reason_to_skip(self, step).is_some() {
            return Ok(Check::InPlace);
        } else if self.handler.is_some() {
            return Ok(Check::Differs("the handler was notified, and has not run yet".to_owned()));
        }
        let task = node_facts::fill_in(self, step.machine)?;
        let supervisor = WithEnvironment(step.supervisor, &task.environment);
        let step = &StepContext { supervisor: &supervisor, ..*step };
        let (mut differences, mut verdict) = (Vec::new(), Check::InPlace);
        for operation in &task.operations {
            match operation::check(operation, &task, step) {
                Ok(Check::InPlace) => {}
                Ok(Check::Differs(how)) => differences.push(how),
                Ok(unknown @ Check::CannotTell(_)) => verdict = unknown,
                Err(error) if must_stop(&error, step) => return Err(error),
                Err(error) => differences.push(format!("the task would fail: {error:#}")),
            }
        }
        Ok(if differences.is_empty() { verdict } else { Check::Differs(differences.join("; ")) })
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        node_facts::gather(self, step.machine)?;
        if let Some(reason) = reason_to_skip(self, step) {
            return Ok(Applied::Skipped(reason.to_owned()));
        }
        let task = node_facts::fill_in(self, step.machine)?;
        let supervisor = WithEnvironment(step.supervisor, &task.environment);
        let applied = carry_out(&task, &StepContext { supervisor: &supervisor, ..*step })?;
        if let Some(handler) = &self.handler {
            Owed::of(self, step).clear(handler)?;
        }
        Ok(applied)
    }

    fn undo_records(&self) -> Vec<Self::UndoRecord> {
        operation::undo_records(self)
    }

    fn undo(record: &Self::UndoRecord, step: &StepContext) -> Result<Undone> {
        operation::undo(record, step)
    }
}

fn reason_to_skip(task: &Task, step: &StepContext) -> Option<&'static str> {
    if !task.only_on.is_empty() && !task.only_on.iter().any(|it| is(step.machine, it)) {
        Some("not for this operating system or architecture")
    } else if task.handler.as_ref().is_some_and(|name| !Owed::of(task, step).has(name)) {
        Some("no task has notified this handler")
    } else {
        None
    }
}

fn is(machine: &Machine, system: &System) -> bool {
    system.base.as_ref().is_none_or(|base| base.matches(machine.os_id(), machine.os_version()))
        && system.arch.is_none_or(|arch| arch == machine.arch)
}

/// The handlers are noted before the first change, so that a crash after it cannot lose them. They
/// are taken back if nothing comes of it.
fn carry_out(task: &Task, step: &StepContext) -> Result<Applied> {
    let owed = Owed::of(task, step);
    let notifies = task.changed_when != Some(false);
    let new_debts: Vec<_> = task.notify.iter().filter(|it| notifies && !owed.has(it)).collect();
    let note_debts = || new_debts.iter().try_for_each(|handler| owed.add(handler));

    let (mut outcomes, mut failure) = (Vec::new(), None);
    for operation in &task.operations {
        match converge(operation, task, step, note_debts) {
            Ok(applied) => outcomes.push(applied),
            Err(error) if must_stop(&error, step) => return Err(error),
            Err(error) if failure.is_some() => step.supervisor.log(&format!("{error:#}")),
            Err(error) => failure = Some(error),
        }
    }
    let applied = match (summary(outcomes), task.changed_when) {
        (Applied::Changed, Some(false)) => Applied::Unchanged,
        (Applied::Unchanged, Some(true)) if failure.is_none() => Applied::Changed,
        (applied, _) => applied,
    };
    let is_ignored = failure.is_some() && task.ignore_errors;
    if matches!(applied, Applied::Changed | Applied::NeedsReboot) && !is_ignored {
        note_debts()?;
    } else {
        new_debts.iter().try_for_each(|handler| owed.clear(handler))?;
    }
    match failure {
        Some(error) if is_ignored => {
            Ok(Applied::Skipped(format!("its failure is ignored: {error:#}")))
        }
        Some(error) if ErrorCode::of(&error).is_some() => Err(error),
        Some(error) => Err(codes::TASK_FAILED.error(format!("{error:#}"))),
        None => Ok(applied),
    }
}

fn converge(
    operation: &Operation,
    task: &Task,
    step: &StepContext,
    before_a_change: impl Fn() -> Result<()>,
) -> Result<Applied> {
    // Each operation looks before it acts, so only a task with handlers to note has to look first.
    if !task.notify.is_empty() && operation::check(operation, task, step)? != Check::InPlace {
        before_a_change()?;
    }
    operation::apply(operation, task, step)
}

/// A loop has changed something if one item has, and is skipped if all items are.
fn summary(outcomes: Vec<Applied>) -> Applied {
    let weight = |applied: &Applied| match applied {
        Applied::Skipped(_) => 0,
        Applied::Unchanged => 1,
        Applied::Changed => 2,
        Applied::NeedsReboot => 3,
    };
    let nothing = || Applied::Skipped("its condition is false, or its loop is empty".to_owned());
    outcomes.into_iter().max_by_key(weight).unwrap_or_else(nothing)
}

/// Even a sleep of no time fails once the step's time has run out or the run is told to stop.
fn must_stop(error: &Error, step: &StepContext) -> bool {
    ErrorCode::of(error).is_some_and(|code| NEVER_IGNORED.contains(&code))
        || step.supervisor.sleep(Duration::ZERO).is_err()
}

/// Gives the task's `environment` to each program, unless the program has its own value.
struct WithEnvironment<'a>(&'a dyn Supervisor, &'a BTreeMap<String, String>);

impl Supervisor for WithEnvironment<'_> {
    fn log(&self, line: &str) {
        self.0.log(line);
    }

    fn warn(&self, line: &str) {
        self.0.warn(line);
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let mut program = program.clone();
        for (name, value) in self.1 {
            program.env.entry(name.into()).or_insert(value.into());
        }
        self.0.run(&program)
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        self.0.sleep(duration)
    }
}
