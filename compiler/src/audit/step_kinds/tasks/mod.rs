//! How `plan` and `inspect` show a compiled playbook and its tasks.

mod files;
mod system;

use bootpack_bundle::Task;
use bootpack_bundle::task::{Command, Operation};

use super::StepFacts;
use crate::text::{count, shell_word};

pub fn facts(task: &Task) -> StepFacts {
    let mut facts = match &task.operations[..] {
        [] => said("nothing: its condition is false, or its loop is empty".to_owned()),
        [only] => operation(only),
        items => {
            let mut all = said(format!("a loop over {}", count(items.len(), "item")));
            for StepFacts { summary, details, modes, .. } in items.iter().map(operation) {
                all.details.push(format!("- {summary}"));
                all.details.extend(details.iter().map(|detail| format!("  {detail}")));
                all.modes.extend(modes);
            }
            all
        }
    };
    facts.summary = format!("line {}: {}", task.line, facts.summary);
    facts.details.extend(keywords(task));
    facts
}

fn keywords(task: &Task) -> Vec<String> {
    let mut details = Vec::new();
    details.extend(task.handler.as_ref().map(|_| "a handler: only when notified".to_owned()));
    details.extend(task.only_on.iter().map(|system| format!("on {system}")));
    details.extend(task.environment.iter().map(|(k, v)| format!("env {k}={}", shell_word(v))));
    details
        .extend(task.node_facts.iter().map(|it| format!("the VM fills in {}", it.placeholder())));
    details.extend(
        task.changed_when.map(|always| {
            format!("{} counts as a change", if always { "always" } else { "never" })
        }),
    );
    details.extend(task.notify.iter().map(|handler| format!("a change notifies {handler:?}")));
    details.extend(task.ignore_errors.then(|| "a failure is ignored".to_owned()));
    details
}

fn operation(operation: &Operation) -> StepFacts {
    match operation {
        Operation::Files(it) => files::facts(it),
        Operation::System(it) => system::facts(it),
        Operation::Command(it) => command(it),
        Operation::Print(message) => said(format!("print {message:?}")),
        Operation::Fail(message) => said(format!("fail with {message:?}")),
    }
}

fn command(command: &Command) -> StepFacts {
    let mut facts = match &command.argv[..] {
        [shell, flag, script] if flag == "-c" && script.trim_end().contains('\n') => StepFacts {
            details: script.lines().map(|line| format!("| {line}")).collect(),
            ..said(format!("run with {shell}:"))
        },
        words => {
            let words: Vec<_> = words.iter().map(|word| shell_word(word.trim_end())).collect();
            said(format!("run {}", words.join(" ")))
        }
    };
    let details = [
        ("as the user", &command.user, ""),
        ("starts in", &command.chdir, ""),
        ("unless", &command.creates, " exists"),
        ("only if", &command.removes, " exists"),
    ];
    facts.details.extend(
        details.iter().filter_map(|(before, value, after)| {
            Some(format!("{before} {}{after}", value.as_ref()?))
        }),
    );
    facts
}

fn said(summary: String) -> StepFacts {
    StepFacts { summary, ..StepFacts::default() }
}
