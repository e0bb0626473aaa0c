//! The stubs that a bundle has as runners. Each updates itself when its step runs. This looks at
//! them beforehand, so that a dry run shows their steps and an update has all that they need.

use anyhow::{Context, Result};
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Step, Verified};
use bootpack_runners::{Machine, RunName};

use super::outcome::{self, Decisions, Outcome};
use super::preview;
use crate::commands::hand_over;
use crate::commands::installed::Fetched;
use crate::commands::startup_script::NextBoot;
use crate::engine::{FetchedAhead, LiveBundle, Summary};
use crate::journal::records;
use crate::planner::Plan;
use crate::purpose::Purpose;
use crate::{paths, platform};

/// A nested bundle that is ready to run.
pub struct Prepared {
    step: String,
    run: RunName,
    outcome: Outcome,
    decisions: Decisions,
    inner: Vec<Prepared>,
    _files: FetchedAhead,
}

pub fn preview(
    outcome: &mut Outcome,
    outer: &LiveBundle,
    plan: &Plan,
    purpose: Purpose,
) -> Result<()> {
    for_each(outer, plan, purpose, &mut |step, bundle, live, plan| {
        let mut inner = Outcome::new(bundle, live, outcome.next_boot);
        preview::fill(&mut inner, live, plan)?;
        preview(&mut inner, live, plan, purpose)?;
        outcome.nest(step, inner);
        Ok(())
    })
}

pub fn prepare(
    outer: &LiveBundle,
    plan: &Plan,
    purpose: Purpose,
    next_boot: NextBoot,
) -> Result<Vec<Prepared>> {
    let mut prepared = Vec::new();
    for_each(outer, plan, purpose, &mut |step, bundle, live, plan| {
        prepared.push(Prepared {
            step: step.to_owned(),
            run: live.name().clone(),
            outcome: Outcome::new(bundle, live, next_boot),
            decisions: outcome::decisions(plan),
            _files: live.fetch_ahead(plan)?,
            inner: prepare(live, plan, purpose, next_boot)?,
        });
        Ok(())
    })?;
    Ok(prepared)
}

/// Adds what each nested run has recorded, if it got that far.
pub fn report(outer: &mut Outcome, prepared: Vec<Prepared>) {
    for Prepared { step, run, mut outcome, decisions, inner, .. } in prepared {
        let record = records::read(&paths::record(&run)).ok().flatten();
        if let Some(run) = record.filter(|it| it.report().digest == outcome.to) {
            let report = run.closed().into_report();
            outcome.fill(Summary { report, undone: Vec::new(), reboot_owed: None }, &decisions);
            self::report(&mut outcome, inner);
            outer.nest(&step, outcome);
        }
    }
}

type Visit<'a> = dyn FnMut(&str, &Verified, &LiveBundle, &Plan) -> Result<()> + 'a;

fn for_each(outer: &LiveBundle, plan: &Plan, purpose: Purpose, visit: &mut Visit) -> Result<()> {
    let due = plan.steps.iter().filter(|planned| planned.decision.has_work());
    for (id, stub) in due.filter_map(|it| Some((&it.step.id, stub_of(it.step)?))) {
        let mut follow = || {
            let fetched = Fetched::of_stub(&stub, platform::detect(&stub.store, false))?;
            let fetched = fetched.inside(Some(outer.as_parent(id)));
            let live = fetched.open(purpose, false)?;
            if !live.moves_with_its_parent() {
                return Ok(());
            }
            live.check_machine()?;
            visit(id, &fetched.bundle, &live, &live.plan()?)
        };
        follow().with_context(|| format!("cannot prepare the bundle that {id} runs"))?;
    }
    Ok(())
}

/// Only the executable that a stub pins is sure to read its bundle, so others are left to it.
fn stub_of(step: &Step) -> Option<Stub> {
    let stub = step.nested_stub()?;
    hand_over::is_running(&stub.executable(Machine::detect().arch)?).then_some(stub)
}
