//! The state of one run, built up from its events.

use bootpack_bundle::report::{Outcome, Report, State, StepReport};
use bootpack_runners::RunName;
use bootpack_runners::codes::INTERRUPTED;

use super::event::{Began, Ended, Event};
use crate::failure::Failure;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    /// Its report is kept up to date.
    pub began: Began,
}

impl Run {
    pub fn new(began: Began) -> Self {
        Self { began }
    }

    /// The last run among `events`.
    pub fn latest(events: &[Event]) -> Option<Self> {
        let start = events.iter().rposition(|event| matches!(event, Event::Began(_)))?;
        let Event::Began(began) = &events[start] else { return None };
        let mut run = Self::new((**began).clone());
        events[start..].iter().for_each(|event| run.apply(event));
        Some(run)
    }

    pub fn name(&self) -> &RunName {
        &self.began.name
    }

    /// The name of the run that encloses all others: this one, unless it is nested.
    pub fn outermost(&self) -> &RunName {
        self.began.parent.as_ref().map_or(self.name(), |parent| &parent.outermost_run)
    }

    pub fn report(&self) -> &Report {
        &self.began.report
    }

    pub fn apply(&mut self, event: &Event) {
        let report = &mut self.began.report;
        match event {
            Event::Began(_) | Event::Forgotten { .. } => {}
            // A kill can come between this line and the end of the step.
            Event::Done(done) => {
                if let Some(step) = report.steps.last_mut().filter(|step| step.id == done.id) {
                    (step.outcome, report.step) = (Outcome::Succeeded, None);
                }
            }
            Event::StepBegan { id, start_ms } => {
                let (outcome, start_ms) = (Outcome::Running, *start_ms);
                report.steps.push(StepReport {
                    id: id.clone(),
                    outcome,
                    start_ms,
                    duration_ms: 0,
                    detail: None,
                });
                report.step = Some(id.clone());
                report.duration_ms = start_ms;
            }
            Event::StepEnded(step) => {
                report.steps.pop_if(|last| last.id == step.id);
                report.steps.push(step.clone());
                report.step = None;
                report.duration_ms = step.start_ms.saturating_add(step.duration_ms);
            }
            Event::Ended(ended) => {
                let Ended { state, duration_ms, step, error, error_code, log_tail, .. } =
                    ended.clone();
                (report.state, report.duration_ms) = (state, duration_ms);
                (report.step, report.error, report.log_tail) = (step, error, log_tail);
                report.error_code = error_code;
            }
        }
    }

    pub fn into_report(self) -> Report {
        self.began.report
    }

    pub fn running_step(&self) -> Option<&StepReport> {
        self.report().steps.last().filter(|step| step.outcome == Outcome::Running)
    }

    /// The events that close a run whose executor died before it could. None for any other.
    pub fn closing_events(&self) -> Vec<Event> {
        if self.report().state != State::Running {
            return Vec::new();
        }
        let cause = "bootpack-vm was killed or the machine went down";
        let step = self.running_step().map(|step| StepReport {
            outcome: Outcome::Interrupted,
            detail: Some(cause.to_owned()),
            ..step.clone()
        });
        let failure = match &step {
            Some(step) => {
                Failure::new(INTERRUPTED, cause.to_owned()).at_step(&step.id, "was interrupted")
            }
            None => Failure::new(INTERRUPTED, format!("the run was interrupted: {cause}")),
        };
        let ended = Ended::failed(failure, self.report().duration_ms);
        step.map(Event::StepEnded).into_iter().chain([Event::Ended(ended)]).collect()
    }

    /// For a run that is known to be over.
    pub fn closed(mut self) -> Self {
        self.closing_events().iter().for_each(|event| self.apply(event));
        self
    }
}
