//! The result of an update or a rollback, as JSON and as text.

use std::fmt;
use std::path::PathBuf;

use bootpack_bundle::{Digest, report};
use bootpack_runners::Check;
use bootpack_runners::undo::Undone;
use serde::Serialize;

use crate::commands::startup_script::NextBoot;
use crate::commands::{outcome_word, plain};
use crate::engine::{StepSurvey, Summary, Survey};
use crate::journal::records;
use crate::planner::{Decision, RunReason, SkipReason};
use crate::{mask, paths};

/// The text names no more of the skipped scripts than this. The JSON has them all.
const NAMED_SCRIPTS: usize = 20;
/// The reason of a step that runs and changes nothing.
const CHECK: &str = "check";
/// The reason of a script that gets its own file back, and does not run.
const FILE: &str = "file";

#[derive(Serialize)]
pub struct Outcome {
    pub state: State,
    bundle: String,
    from: Option<Digest>,
    pub to: Digest,
    /// Only those that ran, or would.
    pub steps: Vec<StepOutcome>,
    /// The scripts, commands and restarts that a boot would run, and that nothing called for.
    skipped: Vec<String>,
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
    /// In a dry run, the entries of a folder or an archive that would be written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PathBuf>,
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

fn reason_word(decision: Decision) -> &'static str {
    match decision {
        Decision::Run(RunReason::New) => "new",
        Decision::Run(RunReason::Changed) => "changed",
        Decision::Run(RunReason::Differs) => "differs",
        Decision::Run(RunReason::Repeats | RunReason::Named) => "repeated",
        Decision::Run(RunReason::Check) => CHECK,
        Decision::Run(RunReason::Handler) => "handler",
        Decision::Run(RunReason::OwnFile) => FILE,
        Decision::Run(RunReason::Affected) | Decision::Skip(_) => "affected",
        Decision::Run(RunReason::Unfinished) | Decision::RebootLoop => "unfinished",
    }
}

impl StepOutcome {
    fn planned(step: &StepSurvey, nested: Option<Outcome>) -> Self {
        let detail = match &step.check {
            Some(Ok(Check::InPlace)) if step.decision.is_news() => {
                Some("the machine has this already".to_owned())
            }
            Some(Ok(Check::Differs(how))) => Some(mask::text(how)),
            // An earlier step may yet make what it lacks, such as the file's owner.
            Some(Err(error)) => Some(format!("it cannot be compared yet: {error}")),
            _ => None,
        };
        Self {
            id: step.id.clone(),
            reason: reason_word(step.decision),
            outcome: None,
            detail,
            files: step.entries.clone(),
            diff: step.diff.clone(),
            nested,
        }
    }
}

impl Outcome {
    pub fn planned(survey: &Survey, next_boot: NextBoot) -> Self {
        let nested = |id| survey.nested.get(id).map(|inner| Self::planned(inner, next_boot));
        let working = survey.steps.iter().filter(|step| step.decision.has_work());
        let mut outcome = Self {
            state: State::Planned,
            bundle: survey.bundle.clone(),
            from: survey.from,
            to: survey.to,
            steps: working.map(|step| StepOutcome::planned(step, nested(&step.id))).collect(),
            skipped: skipped_scripts(survey, &survey.decisions()),
            undone: Vec::new(),
            kept: Vec::new(),
            not_undone: Vec::new(),
            reboot_owed: survey.reboot_owed.clone(),
            next_boot,
            error: None,
        };
        outcome.set_undone(&survey.undone);
        outcome
    }

    /// Puts what the run has done in the place of what was planned.
    pub fn fill(&mut self, summary: Summary, survey: &Survey) {
        let Summary { report, decisions, undone, reboot_owed } = summary;
        self.steps.clear();
        let mut decided = survey.steps.iter().zip(decisions.iter().copied());
        for report::StepReport { id, outcome, detail, .. } in report.steps {
            let Some((_, decision)) = decided.find(|(step, _)| step.id == id) else { continue };
            if decision.has_work() || outcome != report::Outcome::Skipped {
                let nested =
                    survey.nested.get(&id).and_then(|inner| Self::recorded(inner, self.next_boot));
                let reason = reason_word(decision);
                self.steps.push(StepOutcome {
                    id,
                    reason,
                    outcome: Some(outcome),
                    detail,
                    files: Vec::new(),
                    diff: String::new(),
                    nested,
                });
            }
        }
        self.skipped = skipped_scripts(survey, &decisions);
        // An enclosing bundle may have called for a script since the survey.
        self.skipped
            .retain(|id| self.steps.iter().all(|step| step.id != *id || step.reason == FILE));
        self.set_undone(&undone);
        let has_changed = |step: &StepOutcome| {
            step.outcome == Some(report::Outcome::Succeeded) && step.reason != CHECK
        };
        let is_same = self.from == Some(self.to)
            && self.undone.is_empty()
            && !self.steps.iter().any(has_changed);
        self.state = match report.state {
            report::State::Succeeded if is_same => State::Unchanged,
            report::State::Succeeded => State::Updated,
            report::State::Rebooting => State::Rebooting,
            _ => State::Failed,
        };
        self.reboot_owed = reboot_owed;
        self.error = report.error.map(|message| Error {
            code: report.error_code,
            message,
            step: report.step,
        });
    }

    /// What a nested run has recorded, if it got that far.
    fn recorded(survey: &Survey, next_boot: NextBoot) -> Option<Self> {
        let run = records::read(&paths::record(&survey.run))
            .ok()?
            .filter(|run| run.report().digest == survey.to)?;
        let summary = Summary {
            report: run.closed().into_report(),
            decisions: survey.decisions(),
            undone: Vec::new(),
            reboot_owed: None,
        };
        let mut outcome = Self::planned(survey, next_boot);
        outcome.fill(summary, survey);
        Some(outcome)
    }

    fn set_undone(&mut self, results: &[Undone]) {
        self.undone.clear();
        self.kept.clear();
        for result in results {
            match result {
                Undone::Reverted(what) => self.undone.push(what.clone()),
                Undone::Kept(what) => self.kept.push(what.clone()),
            }
        }
    }
}

fn skipped_scripts(survey: &Survey, decisions: &[Decision]) -> Vec<String> {
    let is_script = |step: &StepSurvey| {
        step.decision.only_writes_file()
            || (step.runs_code || step.is_task)
                && matches!(step.check, Some(Ok(Check::AlwaysActs(_))))
    };
    let skipped = survey.steps.iter().zip(decisions).filter(|(_, decision)| {
        **decision == Decision::Skip(SkipReason::Unchanged) || decision.only_writes_file()
    });
    let ids = skipped.flat_map(|(step, _)| match survey.nested.get(&step.id) {
        Some(inner) => skipped_scripts(inner, &inner.decisions())
            .into_iter()
            .map(|id| format!("{}/{id}", step.id))
            .collect(),
        None => Vec::from_iter(is_script(step).then(|| step.id.clone())),
    });
    ids.collect()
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
        for StepOutcome { id, reason, outcome, detail, files, diff, nested } in &self.steps {
            let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            lines.push(format!(
                "  {:<11} {id} ({reason}){detail}",
                outcome.map_or("run", outcome_word)
            ));
            lines.extend(files.iter().map(|path| format!("      write {}", path.display())));
            let inside = nested.as_ref().map_or_else(|| diff.clone(), Self::to_string);
            lines.extend(inside.lines().map(|line| format!("      {line}")));
        }
        if !self.skipped.is_empty() {
            let (named, others) = self.skipped.split_at(self.skipped.len().min(NAMED_SCRIPTS));
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            lines.push(format!(
                "Only --all runs the unchanged scripts: {}{others}",
                named.join(", ")
            ));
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
