//! `bootpack-vm drift`.

mod survey;

use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::report::{Outcome, StepReport};
use serde::Serialize;
use survey::{Finding, State, survey};

use super::installed::{Fetched, Installed};
use super::{WhichBundle, emit, emit_json, plain, require_root};
use crate::console;
use crate::engine::{Exit, LiveBundle, Session, Summary};
use crate::planner::{self, Selection};
use crate::purpose::Purpose;

#[derive(clap::Args)]
pub struct Args {
    /// Put back what differs. No script runs but the handlers and watchers of what is put back
    #[arg(long)]
    repair: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    which: WhichBundle,
}

#[derive(Serialize)]
struct Report {
    bundle: String,
    digest: Digest,
    /// After the repair, if there was one.
    drifted: bool,
    steps: Vec<Finding>,
    /// The steps that a repair changed or ran.
    repaired: Vec<String>,
    reboot_owed: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("drift")?;
    console::reserve_stdout();
    let session = Session::start(None)?;
    let installed = Installed::find(&args.which)?;
    let fetched = installed.fetch(&installed.current)?;
    let open = || {
        let live = fetched.open(Purpose::Repair, false)?;
        installed.require_unchanged(&live).map(|()| live)
    };
    let mut live = open()?;
    let (mut steps, mut repaired, mut has_failed) = (survey(&live)?, Vec::new(), false);
    let drifted = repairable(&steps, &live, &fetched);
    if args.repair && !drifted.is_empty() {
        match repair(live, drifted, &mut repaired)? {
            Exit::Code(code) => has_failed = code != ExitCode::SUCCESS,
            shutdown => return Ok(session.end(shutdown)),
        }
        live = open()?;
        steps = survey(&live)?;
    }
    let report = Report {
        bundle: fetched.bundle.manifest().bundle.to_string(),
        digest: fetched.bundle.digest(),
        drifted: steps.iter().any(|step| !step.state.is_fine()),
        steps,
        repaired,
        reboot_owed: live.reboot_owed(),
    };
    if args.json { emit_json(&report) } else { emit(render(&report, args.repair)) }?;
    Ok(if report.drifted || has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A command task can tell that its result is missing, but only running it would help.
fn repairable(findings: &[Finding], live: &LiveBundle, fetched: &Fetched) -> BTreeSet<String> {
    let differing = findings.iter().filter(|finding| finding.state == State::Differs);
    let differing: HashSet<_> = differing.map(|finding| &finding.id).collect();
    let steps = fetched.bundle.manifest().steps.iter().filter(|step| differing.contains(&step.id));
    let allowed = steps.filter(|step| {
        !planner::is_script(step) || planner::is_handler(step) || live.state().is_due(&step.id)
    });
    allowed.map(|step| step.id.clone()).collect()
}

fn repair(mut live: LiveBundle, ids: BTreeSet<String>, repaired: &mut Vec<String>) -> Result<Exit> {
    live.select(Selection::Drifted(ids));
    let plan = live.plan()?;
    live.run(&plan, &mut |Summary { report, .. }| {
        let has_changed = |step: &StepReport| step.outcome == Outcome::Succeeded;
        repaired.extend(report.steps.into_iter().filter(has_changed).map(|step| step.id));
    })
}

fn render(report: &Report, has_repaired: bool) -> String {
    let mut lines: Vec<_> =
        report.repaired.iter().map(|id| format!("{:<14} {id}", "repaired")).collect();
    for Finding { id, state, detail } in &report.steps {
        let word = match state {
            State::InPlace => continue,
            State::Differs => "differs",
            State::NotApplied => "not applied",
            State::NotCheckable => "not checkable",
            State::CheckFailed => "check failed",
        };
        lines.push(format!("{word:<14} {id}: {}", detail.as_deref().unwrap_or_default()));
    }
    let count =
        |wanted: fn(State) -> bool| report.steps.iter().filter(|it| wanted(it.state)).count();
    lines.push(format!(
        "{} {} bundle {}: {} in place, {} different, {} not checkable",
        report.bundle,
        if report.drifted { "differs from" } else { "matches" },
        report.digest.short(),
        count(|state| state == State::InPlace),
        count(|state| !state.is_fine()),
        count(|state| state == State::NotCheckable),
    ));
    if has_repaired && count(|state| state == State::Differs) > 0 {
        lines.push(
            "A repair runs no script or command; `bootpack-vm rerun STEP` runs one.".to_owned(),
        );
    }
    lines.extend(report.reboot_owed.iter().map(|step| format!("A reboot is owed, for {step}.")));
    lines.iter().map(|line| plain(line) + "\n").collect()
}
