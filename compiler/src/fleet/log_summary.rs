//! What `bootpack logs` shows: each VM's last run, grouped by the step at which it stopped.

use std::collections::HashSet;
use std::fmt;

use bootpack_bundle::report::State;
use serde::Serialize;

use super::logged::{Logged, LoggedRun};
use super::node::duration;
use super::summary::grouped;
use crate::text::{count, listed};

#[derive(Debug, Serialize)]
pub struct LogSummary {
    /// `DEPLOYMENT/NAME`.
    bundle: String,
    failures: Vec<Group>,
    /// The runs whose end was not logged: they are still going, or the VM went away.
    unfinished: Vec<Group>,
    succeeded: Vec<String>,
    /// Older entries were left unread.
    cut_short: bool,
    /// Every run, newest first.
    runs: Vec<LoggedRun>,
}

/// The VMs whose last run stopped at one step, with what the newest of them reported.
#[derive(Debug, Serialize)]
struct Group {
    step: Option<String>,
    nodes: Vec<String>,
    /// The VM that the rest is from.
    example: String,
    logged_at: String,
    digest: String,
    error: Option<String>,
    error_code: Option<String>,
    output: Vec<String>,
}

impl LogSummary {
    pub fn new(bundle: String, Logged { runs, is_cut_short, .. }: Logged) -> Self {
        // Slurm gives a new VM the name of one that it deleted, so only the id tells them apart.
        let mut seen = HashSet::new();
        let last_runs: Vec<_> = (runs.iter())
            .filter(|run| {
                let report = &run.report;
                // A run that failed before it had read its manifest knew no role.
                let role = report.bundle.role.as_ref();
                let is_superseded = report.step_count == 0
                    && seen.iter().any(|(id, _, _)| *id == &report.instance_id);
                !is_superseded && seen.insert((&report.instance_id, role, &report.parent))
            })
            .collect();
        let those = |states: &'static [State]| {
            last_runs.iter().copied().filter(|run| states.contains(&run.report.state))
        };
        let groups = |states| {
            let by_step = grouped(those(states), |run| run.report.step.clone());
            by_step.map(|(step, runs)| Group::new(step, &runs)).collect()
        };
        Self {
            bundle,
            failures: groups(&[State::Failed]),
            unfinished: groups(&[State::NotStarted, State::Running, State::Rebooting]),
            succeeded: names(those(&[State::Succeeded])),
            cut_short: is_cut_short,
            runs,
        }
    }

    /// Every run with its steps, oldest first.
    pub fn each_run(&self) -> String {
        let mut text = String::new();
        for LoggedRun { instance, logged_at, report } in self.runs.iter().rev() {
            let code = &report.error_code;
            let (state, took) = (lower_case(report.state), duration(report.duration_ms));
            text += &format!(
                "{logged_at:.0} {instance} (id {}): {state} after {took}, {} {}\n",
                report.instance_id,
                report.bundle,
                report.digest.short()
            );
            for step in &report.steps {
                let (outcome, took) = (lower_case(step.outcome), duration(step.duration_ms));
                text += &format!("  {outcome:<11} {took:>11}  {}\n", step.id);
            }
            text.extend(report.log_tail.iter().map(|line| format!("    | {line}\n")));
            text.extend(report.error.iter().map(|it| format!("  error: {}\n", labelled(it, code))));
            text += "\n";
        }
        text + &self.totals()
    }

    fn totals(&self) -> String {
        let size = |groups: &[Group]| groups.iter().map(|group| group.nodes.len()).sum();
        let counts = [
            (size(&self.failures), "failed"),
            (size(&self.unfinished), "unfinished"),
            (self.succeeded.len(), "succeeded"),
        ];
        let counts = counts.iter().filter(|(number, _)| *number > 0);
        let counts: Vec<_> = counts.map(|(number, word)| format!("{number} {word}")).collect();
        match self.runs.len() {
            0 => format!(
                "No reports of {} in that time. Try a longer --since. A VM needs the logging.write \
                 scope and roles/logging.logWriter.\n",
                self.bundle
            ),
            runs => format!("{}; by each VM's last: {}\n", count(runs, "run"), counts.join(", ")),
        }
    }
}

impl Group {
    fn new(step: Option<String>, runs: &[&LoggedRun]) -> Self {
        let LoggedRun { instance, logged_at, report } = runs[0];
        Self {
            step,
            nodes: names(runs.iter().copied()),
            example: instance.clone(),
            logged_at: format!("{logged_at:.0}"),
            digest: report.digest.to_string(),
            error: report.error.clone(),
            error_code: report.error_code.clone(),
            output: report.log_tail.clone(),
        }
    }
}

fn names<'a>(runs: impl Iterator<Item = &'a LoggedRun>) -> Vec<String> {
    let mut names: Vec<_> = runs.map(|run| run.instance.clone()).collect();
    names.sort();
    names
}

fn lower_case(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn labelled(error: &str, code: &Option<String>) -> String {
    code.as_ref().map_or_else(|| error.to_owned(), |code| format!("{error} [{code}]"))
}

impl fmt::Display for LogSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (verb, groups) in [("Failed", &self.failures), ("Last heard of", &self.unfinished)] {
            for group in groups {
                let Group { step, nodes, example, logged_at, digest, .. } = group;
                let place =
                    step.as_ref().map_or("outside any step".into(), |it| format!("at {it}"));
                writeln!(f, "{verb} {place}: {}", listed(nodes))?;
                write!(f, "  {example}, {logged_at}, bundle {digest:.12}")?;
                match &group.error {
                    Some(error) => writeln!(f, ": {}", labelled(error, &group.error_code))?,
                    None => writeln!(f)?,
                }
                group.output.iter().try_for_each(|line| writeln!(f, "  | {line}"))?;
                writeln!(f)?;
            }
        }
        f.write_str(&self.totals())
    }
}
