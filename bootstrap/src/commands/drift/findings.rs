//! What a look at the machine says of each step.

use bootpack_runners::Check;
use serde::Serialize;

use crate::commands::CONSTRAINTS;
use crate::engine::{StepSurvey, Survey};
use crate::mask;
use crate::planner::{Decision, RunReason, SkipReason};

#[derive(Serialize)]
pub struct Finding {
    pub id: String,
    pub state: State,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    InPlace,
    Differs,
    /// The last boot or update failed at it or before it.
    NotApplied,
    NotCheckable,
    CheckFailed,
}

impl State {
    pub fn is_fine(self) -> bool {
        matches!(self, Self::InPlace | Self::NotCheckable)
    }
}

/// In the order of the steps, with those of a nested bundle in the place of its stub. A step that
/// leaves nothing on this machine has no finding.
pub fn findings(survey: &Survey) -> Vec<Finding> {
    let mut found = Vec::from_iter(survey.unmet.iter().map(|unmet| Finding {
        id: CONSTRAINTS.to_owned(),
        state: State::Differs,
        detail: Some(unmet.clone()),
    }));
    for step in &survey.steps {
        let inner = survey
            .nested
            .get(&step.id)
            .filter(|_| step.decision != Decision::Skip(SkipReason::NotSelected));
        let inner = inner.map(findings).unwrap_or_default();
        if let Some((state, detail)) =
            examine(step, inner.iter().all(|finding| finding.state.is_fine()))
        {
            found.push(Finding { id: step.id.clone(), state, detail: detail.map(mask::text) });
        }
        found.extend(
            inner
                .into_iter()
                .map(|finding| Finding { id: format!("{}/{}", step.id, finding.id), ..finding }),
        );
    }
    found
}

fn examine(step: &StepSurvey, is_nested_fine: bool) -> Option<(State, Option<&str>)> {
    let (state, detail) = match (step.decision, step.check.as_ref()?) {
        (Decision::Skip(SkipReason::NotSelected), _) => {
            (State::NotApplied, "it has not succeeded here; `bootpack-vm update` runs it")
        }
        _ if step.is_check => return None,
        (Decision::Run(RunReason::Affected), _) => {
            (State::Differs, "it has yet to run again after an earlier change")
        }
        _ if !is_nested_fine => (State::Differs, "the bundle that it runs differs"),
        (_, Ok(Check::InPlace)) => return Some((State::InPlace, None)),
        (Decision::Run(RunReason::Differs), Ok(Check::AlwaysActs(_))) => {
            (State::Differs, "a bundle that it ran has failed")
        }
        (_, Ok(Check::CannotTell(why) | Check::AlwaysActs(why))) => (State::NotCheckable, *why),
        (decision, _) if decision.is_finished() => {
            (State::NotCheckable, "it runs once, and what it did has been changed since")
        }
        (_, Ok(Check::Differs(how))) => (State::Differs, how.as_str()),
        (_, Err(error)) => (State::CheckFailed, error.as_str()),
    };
    Some((state, Some(detail)))
}
