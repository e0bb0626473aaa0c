//! Starts and ends the proxy of `script_downloads` around a walk.

use anyhow::Result;

use super::walk::Walk;
use crate::downloads::{Outline, Session};
use crate::process::StepOutput;

pub fn start(walk: &Walk, output: &mut StepOutput) -> Result<()> {
    let services = walk.outset.services;
    let new_steps = walk.plan.iter().filter(|planned| planned.decision.is_news());
    let outline = Outline {
        manifest: walk.outset.manifest,
        earlier: walk.outset.earlier,
        source: &services.connections.source,
        platform: &services.connections.platform,
        is_fresh: walk.state.applied().steps().next().is_none(),
        new_steps: new_steps.map(|planned| planned.step.id.as_str()).collect(),
    };
    let session = walk.outside_steps(output, |context| Session::start(&outline, context))?;
    services.downloads.replace(session);
    let session = services.downloads.borrow();
    let Some(session) = session.as_ref() else { return Ok(()) };
    // A URL may hold a secret that an earlier run fetched.
    walk.mask_secrets();
    walk.outside_steps(output, |context| session.fill_lists(context))
}

/// Call this when every step has succeeded, and no reboot is due. Dropping the session ends it too.
pub fn conclude(walk: &Walk) -> Result<()> {
    let Some(session) = walk.outset.services.downloads.take() else { return Ok(()) };
    walk.outside_steps(&mut StepOutput::unlogged(), |context| session.conclude(context))
}
