//! The steps after the present one, as far as it may do some of their work.

use bootpack_bundle::{Action, Script, Step};

use crate::planner::{Decision, PlannedStep};

const MOST_TASKS: usize = 64;

pub struct Following<'a> {
    /// After a task: those whose packages it may install with its own.
    pub tasks: Vec<&'a Step>,
    /// After a script: the next one, whose file may be written meanwhile.
    pub script: Option<&'a Script>,
}

impl<'a> Following<'a> {
    pub fn of(first: &PlannedStep<'a>, later: &[PlannedStep<'a>]) -> Self {
        let later = later.iter().take_while(|it| matches!(it.decision, Decision::Run(_)));
        let script = |planned: &PlannedStep<'a>| match &planned.step.action {
            Action::Script(script) => Some(script),
            _ => None,
        };
        // The work of a later task must make nothing else due, nor use up this one's time.
        let may_share = |planned: &PlannedStep| {
            planned.step.action.task().is_some()
                && planned.step.policy.timeout_seconds.is_none()
                && planned.watchers == first.watchers
        };
        let tasks = later.clone().take_while(|planned| may_share(first) && may_share(planned));
        Self {
            tasks: tasks.take(MOST_TASKS).map(|planned| planned.step).collect(),
            script: script(first).and(later.clone().next()).and_then(script),
        }
    }
}
