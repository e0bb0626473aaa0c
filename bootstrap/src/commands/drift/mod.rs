//! `bootpack-vm drift`.

mod findings;

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::report::{Outcome, StepReport};
use findings::{Finding, State, findings};
use serde::Serialize;

use super::installed::Installed;
use super::{WhichBundle, emit, emit_json, plain, require_root};
use crate::console;
use crate::engine::{Exit, Goal, LiveBundle, Session, Summary};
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
        let live = LiveBundle::open(
            &fetched.bundle,
            fetched.request(Purpose::Repair),
            fetched.connections.clone(),
        )?;
        installed.require_unchanged(&live).map(|()| live)
    };
    let live = open()?;
    let mut survey = live.survey(Goal::Compare)?;
    let mut repaired = Vec::new();
    let mut has_failed = false;
    let may_repair = args.repair && survey.unmet.is_none();
    if args.repair && !may_repair {
        console::warn("this machine does not suit the bundle, so nothing is repaired");
    }
    if may_repair && survey.has_work() {
        match repair(live, &mut repaired)? {
            Exit::Code(code) => has_failed = code != ExitCode::SUCCESS,
            shutdown => return Ok(session.end(shutdown)),
        }
        survey = open()?.survey(Goal::Compare)?;
    }
    let steps = findings(&survey);
    let report = Report {
        bundle: fetched.bundle.manifest().bundle.to_string(),
        digest: fetched.bundle.digest(),
        drifted: steps.iter().any(|step| !step.state.is_fine()),
        steps,
        repaired,
        reboot_owed: survey.reboot_owed,
    };
    if args.json { emit_json(&report) } else { emit(render(&report, may_repair)) }?;
    Ok(if report.drifted || has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn repair(live: LiveBundle, repaired: &mut Vec<String>) -> Result<Exit> {
    let survey = live.survey(Goal::Prepare)?;
    live.run(survey, &mut |Summary { report, decisions, .. }, survey| {
        let steps = survey.into_iter().flat_map(|survey| survey.steps).zip(decisions);
        let ran = Vec::from_iter(
            steps.filter(|(_, decision)| decision.has_work()).map(|(step, _)| step.id),
        );
        let has_changed =
            |step: &StepReport| step.outcome == Outcome::Succeeded && ran.contains(&step.id);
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
