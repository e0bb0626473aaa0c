//! Adds to the result of `wait` what only Cloud Logging has: the output of failed steps, and the
//! end of runs on VMs that were deleted.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::report::State;
use jiff::{SignedDuration, Timestamp};

use super::Summary;
use super::logged::{LogQuery, run_identity};
use super::node::{Node, NodeState};
use super::reports::TAIL_LINES;

/// An entry takes a few seconds to show up in a listing.
const INGESTION: SignedDuration = SignedDuration::from_secs(20);
const PAUSE: Duration = Duration::from_secs(2);

/// Asks at most `tries` times, and again only while an entry may still be on its way.
pub fn complete_from_logs(summary: &mut Summary, project: &str, tries: usize) -> Result<()> {
    let mut by_bundle = BTreeMap::<_, Vec<_>>::new();
    for node in summary.nodes.iter_mut().filter(|node| lacks_output(node)) {
        let bundle = node.report().map(|report| report.bundle.store_folder());
        by_bundle.entry(bundle.unwrap_or_default()).or_default().push(node);
    }
    for (bundle, lacking) in by_bundle {
        complete(lacking, project, &bundle, tries)?;
    }
    summary.group_again();
    Ok(())
}

fn complete(mut lacking: Vec<&mut Node>, project: &str, bundle: &str, tries: usize) -> Result<()> {
    for attempt in 1..=tries {
        let Some(since) = lacking.iter().filter_map(|node| time_in_run(node, 0)).min() else {
            break;
        };
        let instances: Vec<_> = lacking.iter().map(|node| node.name.clone()).collect();
        let logged = LogQuery { project, bundle, instances: &instances, since }.read()?;
        let failed = logged.runs.into_iter().filter(|run| run.report.state == State::Failed);
        let mut failed: HashMap<_, _> =
            failed.map(|run| (run_identity(&run.report), run.report)).collect();
        lacking.retain_mut(|node| {
            let found = node.report().and_then(|report| failed.remove(&run_identity(report)));
            let Some(mut found) = found else { return true };
            let output = &mut found.log_tail;
            output.drain(..output.len().saturating_sub(TAIL_LINES));
            (node.state, node.cause, node.report) = (NodeState::Failed, None, Some(found));
            false
        });
        let ended = |node: &Node| time_in_run(node, node.report()?.duration_ms);
        let may_come = lacking.iter().any(|node| ended(node) > Some(Timestamp::now() - INGESTION));
        if attempt == tries || !may_come {
            break;
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn lacks_output(node: &Node) -> bool {
    node.report().is_some_and(|report| match report.state {
        State::Failed => report.step.is_some() && report.log_tail.is_empty(),
        State::Succeeded => false,
        State::NotStarted | State::Running | State::Rebooting => node.is_down,
    })
}

/// That many milliseconds after the VM's run began, unless the report's times are out of range.
fn time_in_run(node: &Node, milliseconds: u64) -> Option<Timestamp> {
    let time = node.report()?.started_at_ms.checked_add(milliseconds)?;
    Timestamp::from_millisecond(time.try_into().ok()?).ok()
}
