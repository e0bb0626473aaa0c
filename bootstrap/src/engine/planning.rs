//! Gathers what the planner needs, and records what must be known before a plan's first change.

use anyhow::Result;
use bootpack_bundle::{Manifest, Step};
use bootpack_runners::kinds;

use super::progress;
use super::request::RunRequest;
use super::services::Services;
use crate::applied::{AppliedState, Receipt, StateFile, Update};
use crate::identity::BootId;
use crate::planner::{self, Decision, Intent, MachineFacts, Past, Plan, RunReason};
use crate::process::OUTSIDE_STEPS;

pub fn plan<'a>(
    manifest: &'a Manifest,
    request: &RunRequest,
    services: &Services,
    state: &AppliedState,
) -> Result<Plan<'a>> {
    let Services { name, machine, stage, originals, .. } = services;
    let (receipt, ledger) =
        (Receipt::read()?, services.look(OUTSIDE_STEPS, kinds::recorded_in_ledger)?);
    let prunes = originals.prunes();
    let written = if prunes { originals.holders()? } else { Vec::new() };
    let past = Past { run: name, state, receipt: &receipt, ledger: &ledger, written: &written };
    let facts = MachineFacts {
        os_family: machine.os_family(),
        arch: machine.arch,
        boot: BootId::current(),
    };
    let (purpose, selection) = (request.purpose, request.selection.clone());
    let intent = Intent { stage: *stage, purpose, selection, prunes };
    planner::plan(&manifest.steps, &past, &facts, &intent)
}

/// After a kill, nothing else would tell the next run that these steps' work may be gone.
pub fn prepare(plan: &Plan, services: &Services, applied: &mut StateFile) -> Result<()> {
    match (services.originals.prunes(), services.originals.exists()) {
        (true, false) => {
            let receipt = Receipt::read()?;
            let ids = applied.state().steps().map(|(id, _)| id).chain(receipt.ids());
            let runners = ids.filter(|id| id.starts_with(Step::RUNNER_PREFIX));
            services.originals.start(runners.map(str::to_owned).collect())?;
        }
        (false, true) => services.originals.discard()?,
        _ => {}
    }
    if !plan.taken_back.is_empty() && (services.purpose.is_live() || services.originals.prunes()) {
        plan.taken_back.iter().try_for_each(|id| applied.write(Update::Unfinished(id.clone())))?;
        applied.sync()?;
    }
    let is_due =
        |decision| matches!(decision, Decision::Run(RunReason::Affected | RunReason::Drifted));
    let due = plan.steps.iter().filter(|planned| is_due(planned.decision));
    progress::record_due(due.map(|planned| planned.step.id.as_str()), applied)
}
