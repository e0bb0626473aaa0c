//! The loop of a rollout: look at Slurm, hold the next nodes, and update those that are free.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::Location;
use bootpack_runners::codes::{INTERRUPTED, ROLLOUT_FAILED};
use bootpack_runners::process::backoff::patience;

use super::cluster::{Cluster, Condition, Drain};
use super::holds::LEASE;
use super::node::{Node, State};
use super::resume::{self, UpdatedNode};
use super::schedule::{self, Candidate, Wave};
use super::settings::Settings;
use super::slurm::{self, OUTAGE};
use super::stubs::Stubs;
use super::summary::Summary;
use super::wave::Nodes;
use super::worker::Interruption;
use crate::deadline::Deadline;
use crate::slurm_scripts::SlurmBucket;
use crate::{console, platform};

/// While nothing happens, the pause between looks doubles from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A controller outside Google Cloud knows no bucket, and must go by the nodes' copies of their
/// scripts. Slurm refreshes those every 30 seconds.
const SCRIPT_REFRESH: Duration = Duration::from_secs(60);

struct Rollout<'a> {
    nodes: Nodes<'a>,
    /// What an unfinished rollout has noted, by node name.
    earlier: HashMap<String, UpdatedNode>,
}

enum Progress {
    Made,
    Waiting,
    Finished,
}

/// Fails only before it has touched a node. What goes wrong later is in the summary.
pub fn roll_out(settings: &Settings, interruption: &Interruption) -> Result<Summary> {
    let cluster = Cluster::look()?;
    let names = cluster.select(settings)?;
    let bucket = if settings.stubs.is_empty() { find_bucket()? } else { None };
    let uses_copies = settings.stubs.is_empty() && bucket.is_none();
    let stubs = Stubs::new(settings.stubs.clone(), bucket);
    let noted = names.iter().filter(|_| settings.resumes);
    let mut rollout = Rollout {
        earlier: noted.filter_map(|it| Some((it.clone(), UpdatedNode::read(it)?))).collect(),
        nodes: {
            let all = names.into_iter().map(|name| Node { name, ..Node::default() });
            Nodes::new(settings, interruption, all.collect(), cluster, slurm::epilog()?, stubs)
        },
    };
    if uses_copies {
        let pause = patience(SCRIPT_REFRESH);
        console::say(format!(
            "waiting {} s for Slurm to refresh the nodes' scripts",
            pause.as_secs()
        ));
        interruption.sleep(pause);
    }
    let ended = rollout.run();
    rollout.nodes.visits.clear();
    let Nodes { mut all, mut holds, mut table, .. } = rollout.nodes;
    let released = holds.release_all();
    all.iter_mut().filter(|node| node.state.is_due()).for_each(|node| node.state = State::Pending);
    table.show(&all);
    table.clear();
    let ended = released.and(ended);
    if ended.is_ok() {
        all.iter().for_each(|node| resume::forget(&node.name));
    }
    Ok(Summary::new(all, ended))
}

fn find_bucket() -> Result<Option<SlurmBucket>> {
    // With a folder for a store, the platform is found out and not assumed.
    let platform = platform::detect(&Location::Folder(String::new()), false);
    SlurmBucket::find(&platform, Deadline::NONE)
}

impl Rollout<'_> {
    fn run(&mut self) -> Result<()> {
        let interruption = self.nodes.interruption;
        let (mut pause, mut failing_since) = (SHORTEST_PAUSE, None);
        loop {
            self.check_failures()?;
            if interruption.has_come() {
                return Err(INTERRUPTED.error("the rollout was interrupted; run it again to go on"));
            }
            match self.advance() {
                Ok(Progress::Finished) => return self.check_result(),
                Ok(Progress::Made) => (pause, failing_since) = (Duration::ZERO, None),
                Ok(Progress::Waiting) => failing_since = None,
                Err(error) => {
                    if failing_since.is_none() {
                        self.nodes.table.clear();
                        console::warn(format!("{error:#}; trying again"));
                    }
                    if failing_since.get_or_insert_with(Instant::now).elapsed() >= patience(OUTAGE)
                    {
                        return Err(error);
                    }
                }
            }
            self.nodes.table.show(&self.nodes.all);
            interruption.sleep(pause);
            pause = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    fn advance(&mut self) -> Result<Progress> {
        self.nodes.look()?;
        let candidates: Vec<_> =
            (0..self.nodes.all.len()).filter_map(|it| self.observe(it)).collect();
        let has_taken =
            |stub| self.nodes.all.iter().any(|it| it.stub == Some(stub) && it.state.has_bundle());
        let proven: Vec<_> = (0..self.nodes.stubs.all.len()).map(has_taken).collect();
        // A job can have started between the look and a new hold, so that needs another look.
        if self.hold_only(&schedule::to_hold(&candidates, self.max_nodes(), &proven))? {
            return Ok(Progress::Made);
        }
        let ready: Vec<_> = candidates.into_iter().filter(|it| it.is_held && it.is_idle).collect();
        let visits = &mut self.nodes.visits;
        visits.retain(|&node, visit| {
            ready.iter().any(|candidate| candidate.node == node) && !visit.has_ended()
        });
        let nodes = ready.iter().map(|candidate| candidate.node);
        let unknown: Vec<_> = nodes.filter(|node| !visits.contains_key(node)).collect();
        if self.nodes.all.iter().all(|node| !node.state.is_due()) {
            return Ok(Progress::Finished);
        } else if ready.is_empty() || self.nodes.interruption.has_come() {
            return Ok(Progress::Waiting);
        } else if !unknown.is_empty() {
            self.nodes.identify(&unknown)?;
            return Ok(Progress::Made);
        }
        match schedule::next_wave(&ready, &proven) {
            Wave::Canary(node) => self.nodes.update(&[node], true),
            Wave::Together(nodes) => self.nodes.update(&nodes, false),
        }?;
        let has_updated = ready.iter().any(|it| !self.nodes.all[it.node].state.is_due());
        Ok(if has_updated { Progress::Made } else { Progress::Waiting })
    }

    /// Slurm lists every cloud node that could exist, so only those in service count.
    fn max_nodes(&self) -> usize {
        let is_in_service =
            |node: &&Node| !matches!(node.state, State::PoweredDown | State::Skipped);
        let tenth = self.nodes.all.iter().filter(is_in_service).count().div_ceil(10);
        self.nodes.settings.max_nodes.unwrap_or(tenth)
    }

    /// Brings a node's state up to date. One that was skipped is due again when it is back.
    fn observe(&mut self, index: usize) -> Option<Candidate> {
        let Nodes { settings, stubs, all, holds, cluster, .. } = &mut self.nodes;
        let node = Some(&mut all[index]).filter(|node| !node.is_settled)?;
        let (seen, is_held) = (cluster.node(&node.name), holds.contains(&node.name));
        if let Some(earlier) =
            self.earlier.get(&node.name).filter(|it| it.is_of_boot(seen.booted_at))
            && !(settings.reboots && earlier.reboot_owed.is_some())
            && let Some(stub) =
                stubs.all.iter().position(|stub| stub.pins.manifest == earlier.digest)
        {
            node.assign(&stubs.all, stub);
            (node.reason, node.reboot_owed) = (None, earlier.reboot_owed.clone());
            node.settle(State::UpdatedEarlier);
            return None;
        }
        node.unheard_since = (seen.condition == Condition::Unheard)
            .then(|| node.unheard_since.unwrap_or_else(Instant::now));
        let is_lost = node.unheard_since.is_some_and(|since| since.elapsed() >= patience(OUTAGE));
        (node.state, node.reason) = match &seen.condition {
            Condition::PoweredDown => (State::PoweredDown, None),
            Condition::Leaving => {
                (State::PoweredDown, Some("Slurm powers it down when its jobs end".to_owned()))
            }
            Condition::Unavailable(why) => (State::Skipped, Some(why.clone())),
            _ if is_lost => (State::Skipped, Some("it does not respond".to_owned())),
            Condition::Busy if is_held => (State::Waiting, None),
            _ => (State::Pending, None),
        };
        // A held node keeps its place in line while the controller restarts.
        let is_in_line = node.state.is_due() && (is_held || node.unheard_since.is_none());
        is_in_line.then_some(Candidate {
            node: index,
            is_idle: seen.condition == Condition::Idle,
            is_held,
            has_failed_before: seen.drain == Drain::ByRollout,
            stub: node.stub,
        })
    }

    /// Releases before it holds, to stay within the limit. Returns whether anything changed.
    fn hold_only(&mut self, wanted: &[usize]) -> Result<bool> {
        let Nodes { all, holds, .. } = &mut self.nodes;
        let mut has_changed = false;
        for (index, node) in all.iter().enumerate() {
            if holds.contains(&node.name) && !wanted.contains(&index) {
                holds.release(&node.name)?;
                has_changed = true;
            }
        }
        for node in wanted.iter().map(|&index| &all[index]) {
            if !holds.contains(&node.name) {
                holds.hold(&node.name, LEASE)?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    fn failed(&self) -> impl Iterator<Item = &Node> {
        self.nodes.all.iter().filter(|node| node.state == State::Failed)
    }

    fn check_failures(&self) -> Result<()> {
        let (count, most) = (self.failed().count(), self.nodes.settings.max_failures);
        let why = match self.failed().find(|node| node.canary) {
            Some(canary) => format!("its canary, {}, failed", canary.name),
            None if count > most => format!("more nodes failed than --max-failures {most} allows"),
            None => return Ok(()),
        };
        Err(ROLLOUT_FAILED.error(format!("the rollout stopped because {why}")))
    }

    fn check_result(&self) -> Result<()> {
        let any = |holds: fn(State) -> bool| self.nodes.all.iter().any(|node| holds(node.state));
        if any(|state| state == State::Failed) {
            Err(ROLLOUT_FAILED
                .error("the rollout went through, and not every node took the bundle"))
        } else if any(|state| state == State::Skipped) && !any(State::has_bundle) {
            Err(ROLLOUT_FAILED.error("every node that is powered up had to be skipped"))
        } else {
            Ok(())
        }
    }
}
