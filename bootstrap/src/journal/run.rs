//! The state of one run, built up from its events.

use bootpack_bundle::report::{Outcome, Report, State, StepReport};
use bootpack_runners::ProcessId;

use super::{Began, Ended, Event};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run(pub Began);

impl Run {
    /// The last run among `events`.
    pub fn latest(events: &[Event]) -> Option<Self> {
        let start = events.iter().rposition(|event| matches!(event, Event::Began(_)))?;
        let Event::Began(began) = &events[start] else { return None };
        let mut run = Self((**began).clone());
        events[start..].iter().for_each(|event| run.apply(event));
        Some(run)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name of the run that encloses all others: this one, unless it is nested.
    pub fn outermost(&self) -> &str {
        self.0.parent.as_ref().map_or(self.name(), |parent| &parent.outermost_run)
    }

    pub fn report(&self) -> &Report {
        &self.0.report
    }

    pub fn apply(&mut self, event: &Event) {
        let report = &mut self.0.report;
        match event {
            Event::Format(_) | Event::Began(_) => {}
            // This line is synced, and the step's end after it may be lost.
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
                let Ended { state, duration_ms, step, error, log_tail, .. } = ended.clone();
                (report.state, report.duration_ms) = (state, duration_ms);
                (report.step, report.error, report.log_tail) = (step, error, log_tail);
            }
        }
    }

    pub fn executor(&self) -> Option<ProcessId> {
        self.0.executor.parse().ok()
    }

    pub fn running_step(&self) -> Option<&StepReport> {
        self.report().steps.last().filter(|step| step.outcome == Outcome::Running)
    }

    /// The events that close a run whose executor died before it could. None for any other.
    pub fn obituary(&self) -> Vec<Event> {
        if self.report().state != State::Running {
            return Vec::new();
        }
        let cause = "bootpack-vm was killed or the machine went down";
        let step = self.running_step().map(|step| StepReport {
            outcome: Outcome::Interrupted,
            detail: Some(cause.to_owned()),
            ..step.clone()
        });
        let id = step.as_ref().map(|step| step.id.clone());
        let ended = Ended {
            state: State::Failed,
            duration_ms: self.report().duration_ms,
            error: Some(format!("{} was interrupted: {cause}", id.as_deref().unwrap_or("the run"))),
            step: id,
            log_tail: Vec::new(),
            stopped: false,
        };
        step.map(Event::StepEnded).into_iter().chain([Event::Ended(ended)]).collect()
    }

    /// For a run that is known to be over.
    pub fn closed(mut self) -> Self {
        self.obituary().iter().for_each(|event| self.apply(event));
        self
    }
}
