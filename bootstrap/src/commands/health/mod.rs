//! `bootpack-vm health`.

mod drain;

use std::collections::VecDeque;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::report::State as RunState;
use bootpack_bundle::{BundleStage, Step, ensure_with};
use bootpack_runners::codes::NO_SUCH_STEP;
use drain::Drain;
use serde::Serialize;

use super::installed::Installed;
use super::{CONSTRAINTS, WhichBundle, emit, emit_json, plain, require_root};
use crate::console;
use crate::deadline::Deadline;
use crate::engine::{Checked, Fetched, LiveBundle, Session};
use crate::failure::Failure;
use crate::journal::{Run, records};
use crate::purpose::Purpose;

/// Slurm kills its `HealthCheckProgram` after 60 s, and a check that hangs can take 10 s to end.
const LIMIT_UNDER_SLURM: Duration = Duration::from_secs(40);
/// Enough for a `drift` to end. A boot that starts slurmd may itself be waiting for this command.
const LOCK_WAIT: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// Drain this node in Slurm if a check fails, and lift that drain once all pass
    #[arg(long)]
    drain: bool,
    /// Fail the checks that have not ended after this time, such as 2m [default: 40s with --drain]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
struct Report {
    state: State,
    checks: Vec<Finding>,
    /// What `--drain` did.
    drain: Option<Drain>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Healthy,
    Unhealthy,
    /// Another run or command has the bundle, so nothing was checked.
    Busy,
}

#[derive(Serialize)]
struct Finding {
    bundle: String,
    id: String,
    passed: bool,
    detail: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("health")?;
    console::reserve_stdout();
    let _session = Session::start(None)?;
    let limit = args.timeout.or(args.drain.then_some(LIMIT_UNDER_SLURM));
    let deadline = limit.map_or(Deadline::NONE, Deadline::after);
    let runs = WhichBundle { bundle: None }.runs()?;
    let is_running =
        |run: &Run| matches!(run.report().state, RunState::Running | RunState::Rebooting);
    let busy = Report { state: State::Busy, checks: Vec::new(), drain: None };
    if records::runs(None)?.iter().any(is_running) {
        return finish(&busy, args);
    }
    let bundles = bundles(&runs)?;
    // The locks are held to the end, so that no update comes between the checks and the drain.
    let Some(locked) = lock_all(&bundles)? else { return finish(&busy, args) };
    let mut checks = Vec::new();
    for (live, (_, fetched)) in locked.iter().zip(&bundles) {
        checks.extend(examine(live, &fetched.bundle.manifest().bundle.to_string(), deadline)?);
    }
    let failed = checks.iter().find(|check| !check.passed);
    let state = if failed.is_some() { State::Unhealthy } else { State::Healthy };
    let reason = failed.map(Finding::to_line);
    let drain = args.drain.then(|| drain::set(reason.as_deref())).transpose();
    // With JSON, the error is the one result. A person should still see what the checks found.
    if drain.is_err() {
        reason.into_iter().for_each(console::warn);
    }
    finish(&Report { state, checks, drain: drain? }, args)
}

/// The bundles that the machine runs, each verified again. A nested one follows its outer one.
fn bundles(runs: &[Run]) -> Result<Vec<(Installed, Fetched)>> {
    let runs = runs.iter().filter(|run| !run.name().is_unverified());
    let runs = Vec::from_iter(runs.filter(|run| run.report().stage == BundleStage::Boot));
    let outermost = runs.iter().copied().filter(|run| run.began.parent.is_none());
    let last_boot = outermost.clone().next_back().map(|run| &run.report().boot_id);
    let mut queue =
        VecDeque::from_iter(outermost.filter(|run| Some(&run.report().boot_id) == last_boot));
    let mut bundles = Vec::new();
    while let Some(run) = queue.pop_front() {
        let Some(installed) = Installed::of(run)? else { continue };
        let fetched = installed.fetch(&installed.current)?;
        let steps = &fetched.bundle.manifest().steps;
        queue.extend(runs.iter().copied().filter(|inner| is_nested_in(inner, run, steps)));
        bundles.push((installed, fetched));
    }
    ensure_with!(!bundles.is_empty(), NO_SUCH_STEP, "no bundle has run on this instance");
    Ok(bundles)
}

/// The record of a nested run can outlast the stub that an update has removed or replaced.
fn is_nested_in(inner: &Run, outer: &Run, outer_steps: &[Step]) -> bool {
    let parent = inner.began.parent.as_ref().filter(|parent| parent.run == *outer.name());
    let step = parent.and_then(|parent| outer_steps.iter().find(|step| step.id == parent.step));
    step.is_some_and(|step| match step.nested_stub() {
        Some(stub) => stub.store == inner.began.store,
        None => inner.report().boot_id == outer.report().boot_id,
    })
}

/// `None` if another process keeps one of the locks, or has changed a bundle since it was fetched.
fn lock_all(bundles: &[(Installed, Fetched)]) -> Result<Option<Vec<LiveBundle<'_>>>> {
    let patience = Deadline::after(LOCK_WAIT);
    let mut locked = Vec::new();
    while let Some((installed, fetched)) = bundles.get(locked.len()) {
        let request = fetched.request(Purpose::Boot);
        match LiveBundle::try_open(&fetched.bundle, request, fetched.connections.clone())? {
            Some(live) if installed.require_unchanged(&live).is_ok() => locked.push(live),
            None if patience.sleep(TRY_EVERY).is_ok() => {}
            _ => return Ok(None),
        }
    }
    Ok(Some(locked))
}

fn examine(live: &LiveBundle, bundle: &str, deadline: Deadline) -> Result<Vec<Finding>> {
    let finding = |id: String, detail: Option<String>| Finding {
        bundle: bundle.to_owned(),
        id,
        passed: detail.is_none(),
        detail,
    };
    let mut findings = vec![finding(CONSTRAINTS.to_owned(), live.unmet_constraints()?)];
    for Checked { id, failure } in live.run_checks(deadline)? {
        let detail = failure.map(|failure| explain(&id, &failure));
        findings.push(finding(id, detail));
    }
    Ok(findings)
}

/// A check's last line says best what is wrong. Our own notes of its retries do not count.
fn explain(id: &str, failure: &Failure) -> String {
    let mut lines = failure.log_tail.iter().map(|line| line.trim());
    match lines.rfind(|line| !line.is_empty() && !line.starts_with(id)) {
        Some(line) => format!("{line} ({})", failure.message),
        None => failure.message.clone(),
    }
}

impl Finding {
    fn to_line(&self) -> String {
        let detail = self.detail.as_ref().map(|detail| format!(": {detail}"));
        plain(&format!("{}{}", self.id, detail.unwrap_or_default()))
    }
}

fn finish(report: &Report, args: &Args) -> Result<ExitCode> {
    if args.json { emit_json(report) } else { emit(render(report)) }?;
    Ok(match report.state {
        State::Healthy => ExitCode::SUCCESS,
        State::Unhealthy => ExitCode::FAILURE,
        State::Busy => ExitCode::from(3),
    })
}

fn render(report: &Report) -> String {
    if report.state == State::Busy {
        return "Nothing was checked, since a boot, an update or another command is under way.\n"
            .to_owned();
    }
    let mut lines = Vec::new();
    for checks in report.checks.chunk_by(|one, next| one.bundle == next.bundle) {
        let word = |check: &Finding| if check.passed { "passed" } else { "failed" };
        lines.extend(checks.iter().map(|check| format!("{}  {}", word(check), check.to_line())));
        let is_healthy = checks.iter().all(|check| check.passed);
        let verdict = if is_healthy { "healthy" } else { "not healthy" };
        lines.push(format!("{} is {verdict}", checks[0].bundle));
    }
    lines.extend(report.drain.map(|drain| drain.sentence().to_owned()));
    lines.join("\n") + "\n"
}
