//! The step that is one task of a compiled playbook: its loop, its handlers and its keywords.

use std::time::Duration;

use anyhow::{Error, Result};
use bootpack_bundle::errors::ErrorCode;
use bootpack_bundle::task::{Operation, System};
use bootpack_bundle::{Digest, Task};

use super::StepKind;
use crate::effects::Effects;
use crate::owed::Debt;
use crate::tasks::{command, node_facts, operation};
use crate::{Applied, Check, Finished, Machine, Pass, Program, StepContext, Supervisor, codes};

/// These are faults of the bundle or of bootpack, which `ignore_errors` does not cover.
const NEVER_IGNORED: [&ErrorCode; 5] = [
    codes::NOT_SIGNED_BYTES,
    codes::STATE_UNUSABLE,
    codes::STORE_DENIED,
    codes::STORE_MISSING,
    codes::STORE_UNREACHABLE,
];

impl StepKind for Task {
    fn effects(&self, machine: &Machine) -> Effects {
        let mut effects = Effects::default();
        let Some(task) = node_facts::fill_in(self, machine).ok().filter(|_| suits(self, machine))
        else {
            return effects;
        };
        for (operation, as_written) in task.operations.iter().zip(&self.operations) {
            let mut part = operation::add_effects(operation, &task, machine, &mut effects);
            // A node fact may have another value by the next boot, and the work is still the same.
            part.identity = serde_json::to_vec(as_written).ok().map(Digest::of);
            part.owes.extend(notified(self).chain([Debt::Commands(self.playbook_step())]));
            effects.parts.push(part);
        }
        effects.stays.dedup();
        Effects { awaits: self.handler.as_ref().map(|name| handler(self, name)), ..effects }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let step = pass.step;
        if !pass.only_looks() {
            node_facts::gather(self, step.machine)?;
        }
        let awaited = self.handler.as_ref().map(|name| handler(self, name));
        if let Some(reason) = reason_to_skip(self, awaited.as_ref(), step) {
            pass.ends_as(Applied::Skipped(reason.to_owned()));
            return Ok(());
        }
        let task = node_facts::fill_in(self, step.machine)?;
        let supervisor = InPlaybook { task: &task, step };
        let step = &StepContext { supervisor: &supervisor, ..*step };
        if !pass.only_looks() {
            pass.ends_as(carry_out(&task, step, pass)?);
            awaited.iter().try_for_each(|debt| step.owed.pay(debt))
        } else if awaited.is_some() {
            pass.needs("the handler was notified, and has not run yet")
        } else {
            pass.found(check(&task, step, pass)?)
        }
    }
}

fn handler(task: &Task, name: &str) -> Debt {
    Debt::Handler { playbook: task.playbook_step(), name: name.to_owned() }
}

/// The handlers that a change makes due.
fn notified(task: &Task) -> impl Iterator<Item = Debt> {
    task.notify.iter().filter(|_| task.changed_when != Some(false)).map(|name| handler(task, name))
}

fn reason_to_skip(task: &Task, awaited: Option<&Debt>, step: &StepContext) -> Option<&'static str> {
    if !suits(task, step.machine) {
        Some("not for this operating system or architecture")
    } else if awaited.is_some_and(|debt| !step.owed.has(debt)) {
        Some("no task has notified this handler")
    } else {
        None
    }
}

fn suits(task: &Task, machine: &Machine) -> bool {
    let is_this_machine = |system: &System| {
        system.base.as_ref().is_none_or(|base| base.matches(machine.os_id(), machine.os_version()))
            && system.arch.is_none_or(|arch| arch == machine.arch)
    };
    task.only_on.is_empty() || task.only_on.iter().any(is_this_machine)
}

/// Each operation is a part of its own, with its own claims.
fn parts<'a>(
    task: &'a Task,
    step: &'a StepContext,
) -> impl Iterator<Item = (&'a Operation, StepContext<'a>)> {
    let numbered = task.operations.iter().enumerate();
    numbered.map(|(number, operation)| {
        (operation, StepContext { turn: (step.turn.0, number), ..*step })
    })
}

fn check(task: &Task, step: &StepContext, pass: &Pass) -> Result<Check> {
    let mut differences = Vec::new();
    let mut verdict = Check::InPlace;
    for (operation, part) in parts(task, step) {
        match pass.check(&part, |pass| operation::converge(operation, task, pass)) {
            Ok(Check::InPlace) => {}
            Ok(Check::Differs(how)) => differences.push(how),
            Ok(unknown) => verdict = unknown,
            Err(error) if must_stop(&error, step) => return Err(error),
            // A machine on which the task would fail is not as the task wants it.
            Err(error) => differences.push(error.root_cause().to_string()),
        }
    }
    Ok(if differences.is_empty() { verdict } else { Check::Differs(differences.join("; ")) })
}

/// The handlers are noted before the first change, so that a crash after it cannot lose them. They
/// are taken back if nothing comes of it.
fn carry_out(task: &Task, step: &StepContext, pass: &Pass) -> Result<Applied> {
    let new_debts = Vec::from_iter(notified(task).filter(|debt| !step.owed.has(debt)));
    let mut outcomes = Vec::new();
    let mut failure = None;
    for (operation, part) in parts(task, step) {
        let work = |pass: &Pass| operation::converge(operation, task, pass);
        let is_in_place = || Pass::look(&part, work).is_ok_and(|look| look.check == Check::InPlace);
        if !new_debts.is_empty() && !is_in_place() {
            step.owed.add(&new_debts)?;
        }
        match Pass::act(&part, &|is_news| pass.announce("", is_news), work) {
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
    if applied == Applied::Changed && !is_ignored {
        step.owed.add(&new_debts)?;
    } else {
        new_debts.iter().try_for_each(|debt| step.owed.pay(debt))?;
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

/// A loop has changed something if one item has, and is skipped if all items are.
fn summary(outcomes: Vec<Applied>) -> Applied {
    let weight = |applied: &Applied| match applied {
        Applied::Skipped(_) => 0,
        Applied::Unchanged => 1,
        Applied::Changed => 2,
    };
    let nothing = || Applied::Skipped("its condition is false, or its loop is empty".to_owned());
    outcomes.into_iter().max_by_key(weight).unwrap_or_else(nothing)
}

/// Even a sleep of no time fails once the step's time has run out or the run is told to stop.
fn must_stop(error: &Error, step: &StepContext) -> bool {
    ErrorCode::of(error).is_some_and(|code| NEVER_IGNORED.contains(&code))
        || step.supervisor.sleep(Duration::ZERO).is_err()
}

/// Gives each program the task's `environment`, unless the program has its own value. A relative
/// folder starts at the playbook's.
struct InPlaybook<'a> {
    task: &'a Task,
    step: &'a StepContext<'a>,
}

impl Supervisor for InPlaybook<'_> {
    fn log(&self, line: &str) {
        self.step.supervisor.log(line);
    }

    fn warn(&self, line: &str) {
        self.step.supervisor.warn(line);
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let mut program = program.clone();
        for (name, value) in &self.task.environment {
            program.env.entry(name.into()).or_insert(value.into());
        }
        if program.folder.is_relative() {
            program.folder =
                command::playbook_folder(&self.task.playbook, self.step)?.join(program.folder);
        }
        self.step.supervisor.run(&program)
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        self.step.supervisor.sleep(duration)
    }
}
