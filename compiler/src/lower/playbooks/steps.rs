//! Makes one list of steps from the tasks that a playbook has on each system.

use std::collections::{BTreeMap, HashMap};

use bootpack_bundle::task::System;
use bootpack_bundle::{Action, Condition, Policy, Step, Task};

use super::facts;
use super::plays::{Placed, Position};

/// Of the part of a step's id that comes from the task's name.
const NAME_CHARACTERS: usize = 120;

/// A task that is the same on all systems is one step. Any other is a step for each of its forms.
pub fn merge(systems: Vec<(System, Vec<Placed>)>, runner: &Policy) -> Vec<Step> {
    let system_count = systems.len();
    let mut places = BTreeMap::<Position, Vec<(Placed, Vec<System>)>>::new();
    for (system, tasks) in systems {
        for placed in tasks {
            let forms = places.entry(placed.position).or_default();
            match forms.iter_mut().find(|(form, _)| form.task == placed.task) {
                Some((_, systems)) => systems.push(system.clone()),
                None => forms.push((placed, vec![system.clone()])),
            }
        }
    }
    // Whether the runner is finished, baked or followed by a reboot is up to its closing step.
    let Policy { timeout_seconds, retries, on_failure, .. } = *runner;
    let policy = Policy { timeout_seconds, retries, on_failure, ..Policy::default() };
    let (mut steps, mut ids) = (Vec::new(), HashMap::new());
    for mut forms in places.into_values() {
        let does_something = |task: &Task| !task.operations.is_empty() || task.handler.is_some();
        if forms.iter().any(|(form, _)| does_something(&form.task)) {
            forms.retain(|(form, _)| does_something(&form.task));
        }
        let has_several = forms.len() > 1;
        for (Placed { mut task, origins, .. }, systems) in forms {
            task.name = crate::spec::without_credentials(&task.name, &[]);
            let name = task.name.split_whitespace().collect::<Vec<_>>().join(" ");
            let name: String = name.chars().take(NAME_CHARACTERS).collect();
            let on = if has_several { format!(" on {}", systems[0]) } else { String::new() };
            let id = unused(format!("{}#{name}{on}", task.playbook_step()), &mut ids);
            let only_on = if systems.len() == system_count { Vec::new() } else { systems };
            let when = condition(&only_on);
            let action = Action::Task(Task { only_on, ..task });
            steps.push(Step { when, policy: policy.clone(), origins, ..Step::new(id, action) });
        }
    }
    steps
}

/// What the systems have in common. A VM that differs in that does not fetch the task's files.
fn condition(systems: &[System]) -> Condition {
    fn shared<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
        let first = values.next()?;
        values.all(|value| value == first).then_some(first)?
    }
    let families = systems.iter().map(|system| system.base.as_ref().and_then(facts::os_family));
    Condition { os_family: shared(families), arch: shared(systems.iter().map(|it| it.arch)) }
}

/// `taken` holds each id so far, with the number of tasks that wanted it.
fn unused(id: String, taken: &mut HashMap<String, usize>) -> String {
    match *taken.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => id,
        number => unused(format!("{id} ({number})"), taken),
    }
}
