//! The result of an update or a rollback, as JSON and as text.

use std::collections::HashMap;
use std::fmt;

use bootpack_bundle::report;
use bootpack_bundle::{Digest, Verified};
use bootpack_runners::Undone;
use serde::Serialize;

use crate::commands::startup_script::NextBoot;
use crate::commands::{outcome_word, plain};
use crate::engine::{LiveBundle, Summary};
use crate::planner::{Decision, Plan, RunReason};

#[derive(Serialize)]
pub struct Outcome {
    pub state: State,
    bundle: String,
    from: Option<Digest>,
    pub to: Digest,
    /// Only those that ran, or would.
    pub steps: Vec<StepOutcome>,
    undone: Vec<String>,
    kept: Vec<String>,
    /// For a rollback: the scripts whose effects stay.
    pub not_undone: Vec<String>,
    pub reboot_owed: Option<String>,
    pub next_boot: NextBoot,
    error: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Planned,
    Unchanged,
    Updated,
    Rebooting,
    Failed,
}

#[derive(Serialize)]
pub struct StepOutcome {
    pub id: String,
    pub reason: &'static str,
    /// `None` in a dry run.
    pub outcome: Option<report::Outcome>,
    pub detail: Option<String>,
    /// Only a dry run has it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// For a step that is another bundle's stub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested: Option<Outcome>,
}

#[derive(Serialize)]
struct Error {
    code: Option<String>,
    message: String,
    step: Option<String>,
}

/// By step id.
pub type Decisions = HashMap<String, Decision>;

pub fn decisions(plan: &Plan) -> Decisions {
    plan.steps.iter().map(|it| (it.step.id.clone(), it.decision)).collect()
}

/// A step that is planned as skipped runs only because of another.
pub fn reason_word(decision: Decision) -> &'static str {
    match decision {
        Decision::Run(RunReason::New) => "new",
        Decision::Run(RunReason::Changed) => "changed",
        Decision::Run(RunReason::Handler) => "handler",
        Decision::Run(RunReason::Affected) | Decision::Skip(_) => "affected",
        Decision::Run(_) | Decision::RebootLoop => "unfinished",
    }
}

impl Outcome {
    pub fn new(bundle: &Verified, live: &LiveBundle, next_boot: NextBoot) -> Self {
        Self {
            state: State::Planned,
            bundle: bundle.manifest().bundle.to_string(),
            from: live.state().history().current().map(|version| version.manifest),
            to: bundle.digest(),
            steps: Vec::new(),
            undone: Vec::new(),
            kept: Vec::new(),
            not_undone: Vec::new(),
            reboot_owed: live.reboot_owed(),
            next_boot,
            error: None,
        }
    }

    pub fn add_undone(&mut self, results: Vec<Undone>) {
        for result in results {
            match result {
                Undone::Reverted(what) => self.undone.push(what),
                Undone::Kept(what) => self.kept.push(what),
                Undone::NothingToDo => {}
            }
        }
    }

    pub fn nest(&mut self, id: &str, inner: Self) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.id == id) {
            step.nested = Some(inner);
        }
    }

    pub fn fill(&mut self, summary: Summary, planned: &Decisions) {
        let report = summary.report;
        let code = report.error_code;
        self.state = match report.state {
            report::State::Succeeded => State::Updated,
            report::State::Rebooting => State::Rebooting,
            _ => State::Failed,
        };
        for report::StepReport { id, outcome, detail, .. } in report.steps {
            let decision = planned[&id];
            if decision.has_work() || outcome != report::Outcome::Skipped {
                let (reason, outcome) = (reason_word(decision), Some(outcome));
                let (diff, nested) = (String::new(), None);
                self.steps.push(StepOutcome { id, reason, outcome, detail, diff, nested });
            }
        }
        self.add_undone(summary.undone);
        self.reboot_owed = summary.reboot_owed;
        self.error = report.error.map(|message| Error { code, message, step: report.step });
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bundle, to) = (&self.bundle, self.to.short());
        let from = self.from.filter(|from| *from != self.to);
        let from = from.map(|from| format!(" from bundle {}", from.short())).unwrap_or_default();
        let mut lines = vec![match self.state {
            State::Planned => {
                format!("{bundle} would go{from} to bundle {to}; nothing was changed")
            }
            State::Unchanged => format!("{bundle} is at bundle {to} already"),
            State::Updated => format!("{bundle} went{from} to bundle {to}"),
            State::Rebooting => format!("{bundle} is rebooting on its way{from} to bundle {to}"),
            State::Failed => format!("{bundle} failed on its way{from} to bundle {to}"),
        }];
        let undo = if self.state == State::Planned { "undo" } else { "undone" };
        lines.extend(self.undone.iter().map(|what| format!("  {undo:<11} {what}")));
        lines.extend(self.kept.iter().map(|what| format!("  {:<11} {what}", "kept")));
        for StepOutcome { id, reason, outcome, detail, diff, nested } in &self.steps {
            let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            lines.push(format!(
                "  {:<11} {id} ({reason}){detail}",
                outcome.map_or("run", outcome_word)
            ));
            let inside = nested.as_ref().map_or_else(|| diff.clone(), Self::to_string);
            lines.extend(inside.lines().map(|line| format!("      {line}")));
        }
        if !self.not_undone.is_empty() {
            let ids = self.not_undone.join(", ");
            lines.push(format!("Scripts cannot be undone, so whatever these did stays: {ids}"));
        }
        lines.extend(self.reboot_owed.iter().filter_map(|step| match self.state {
            State::Planned => Some(format!("A reboot would be owed, for {step}.")),
            State::Rebooting => None,
            _ => Some(format!(
                "A reboot is owed, for {step}. Reboot, or run this again with --reboot."
            )),
        }));
        lines.iter().try_for_each(|line| writeln!(f, "{}", plain(line)))
    }
}
