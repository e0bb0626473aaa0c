//! Working on several held nodes at once: asking what they run, and updating them.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_runners::codes::{NODE_UNREACHABLE, SLURM_FAILED, STUB_NEEDED};

use super::cluster::{Cluster, Condition, DRAIN_PREFIX, Drain};
use super::holds::{self, Holds, LEASE};
use super::node::{Node, State};
use super::resume::{self, UpdatedNode};
use super::settings::Settings;
use super::slurm::{self, scontrol};
use super::stubs::Stubs;
use super::table::Table;
use super::visit::{self, NodeError, Updated, Visit};
use super::worker::Interruption;
use crate::failure::Failure;

const POLL_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_secs(3);
const STEP_CHARACTERS: usize = 200;

/// The nodes of a rollout, and what it does to them.
pub struct Nodes<'a> {
    pub settings: &'a Settings,
    pub interruption: &'a Interruption,
    pub all: Vec<Node>,
    pub stubs: Stubs,
    pub holds: Holds,
    /// The held nodes that have said what they run and wait for a stub, by their place in `all`.
    pub visits: HashMap<usize, Visit>,
    pub table: Table,
    /// The latest look.
    pub cluster: Cluster,
    epilog: Vec<String>,
    waves: usize,
}

impl<'a> Nodes<'a> {
    pub fn new(
        settings: &'a Settings,
        interruption: &'a Interruption,
        all: Vec<Node>,
        cluster: Cluster,
        epilog: Vec<String>,
        stubs: Stubs,
    ) -> Self {
        Self {
            settings,
            interruption,
            all,
            stubs,
            holds: Holds::new(),
            visits: HashMap::new(),
            epilog,
            table: Table::new(),
            cluster,
            waves: 0,
        }
    }

    pub fn look(&mut self) -> Result<()> {
        self.cluster = Cluster::look()?;
        self.holds.renew(&self.cluster)
    }

    pub(super) fn start_visit(&self, index: usize) -> Result<Visit> {
        Visit::start(&self.all[index].name, self.settings.timeout, &self.epilog)
    }

    /// Starts a visit to each node, and finds its stub by what the node says.
    pub fn identify(&mut self, chosen: &[usize]) -> Result<()> {
        let visits = chosen.iter().map(|&index| Ok((index, self.start_visit(index)?)));
        self.follow(visits.collect::<Result<_>>()?, |nodes, index, mut visit| {
            let mut greeting = match visit.greeting() {
                None => return Ok(Some(visit)),
                Some(Ok(greeting)) => greeting,
                Some(Err(error)) => {
                    // Slurm too drains a node whose Epilog fails. Any other is as it was.
                    let drains = error.is(SLURM_FAILED);
                    return nodes.fail(index, error, drains).map(|()| None);
                }
            };
            if let Err(error) = nodes.stubs.refresh(&mut greeting) {
                let failure = Failure::of(&error, STUB_NEEDED);
                let why = format!("its script is not known: {}", failure.message);
                return nodes.fail(index, NodeError::new(failure.code, why), false).map(|()| None);
            }
            let node = &mut nodes.all[index];
            match nodes.stubs.choose(&greeting) {
                Ok(place) => {
                    node.assign(&nodes.stubs.all, place);
                    node.boot_id = greeting.boot_id;
                    nodes.visits.insert(index, visit);
                }
                Err(why) => {
                    node.reason = Some(why);
                    node.settle(State::Skipped);
                    slurm::insist(|| nodes.holds.release(&node.name))?;
                }
            }
            Ok(None)
        })
    }

    pub fn update(&mut self, chosen: &[usize], is_canary: bool) -> Result<()> {
        let limit = self.settings.timeout;
        // An update outlives a rollout that is killed, so the hold must last until it has ended.
        for &index in chosen {
            self.holds.hold(&self.all[index].name, limit + visit::GRACE + LEASE)?;
        }
        // No job can start from here on, so a node that has none now is safe to update.
        let names: Vec<_> = chosen.iter().map(|&index| self.all[index].name.as_str()).collect();
        let busy = slurm::nodes_of_jobs(&format!("--nodelist={}", names.join(",")))?;
        self.look()?;
        let (free, taken): (Vec<usize>, Vec<usize>) = chosen.iter().partition(|&&index| {
            let name = &self.all[index].name;
            !busy.contains(name) && self.cluster.node(name).condition == Condition::Idle
        });
        taken.iter().try_for_each(|&index| self.holds.hold(&self.all[index].name, LEASE))?;
        self.waves += usize::from(!free.is_empty());

        let mut updates = Vec::new();
        for index in free {
            let visit = self.visits.remove(&index).expect("a wave has identified nodes");
            let node = &mut self.all[index];
            resume::forget(&node.name);
            node.wave = Some(self.waves);
            node.canary = is_canary;
            updates.push((index, self.begin_update(index, visit)));
        }
        self.follow(updates, Self::advance_update)
    }

    /// Calls `advance` for each node until it returns no more work, whatever goes wrong for others.
    fn follow<Work>(
        &mut self,
        mut running: Vec<(usize, Work)>,
        advance: impl Fn(&mut Self, usize, Work) -> Result<Option<Work>>,
    ) -> Result<()> {
        let mut result = Ok(());
        let mut last_look = Instant::now();
        while !running.is_empty() {
            self.table.show(&self.all);
            thread::sleep(POLL_EVERY);
            for (index, work) in std::mem::take(&mut running) {
                let rest = if self.is_powered_down(index) {
                    self.let_go(index).map(|()| None)
                } else {
                    advance(self, index, work)
                };
                result =
                    result.and(rest.map(|rest| running.extend(rest.map(|work| (index, work)))));
            }
            if self.interruption.has_come() {
                // Jobs need not wait for the running updates. A release that fails is tried again.
                for node in self.all.iter_mut().filter(|node| node.state == State::Waiting) {
                    if self.holds.release(&node.name).is_ok() {
                        node.state = State::Pending;
                    }
                }
            }
            if last_look.elapsed() >= LOOK_EVERY {
                // The updates go on while the controller is away, and so do the holds.
                let _ = self.look();
                last_look = Instant::now();
            }
        }
        result
    }

    fn is_powered_down(&self, index: usize) -> bool {
        self.cluster.node(&self.all[index].name).condition == Condition::PoweredDown
    }

    /// Slurm counts a node without a job as idle, and may power it down at any moment.
    fn let_go(&mut self, index: usize) -> Result<()> {
        let node = &mut self.all[index];
        *node = Node { name: node.name.clone(), state: State::PoweredDown, ..Node::default() };
        slurm::insist(|| self.holds.release(&node.name))
    }

    pub(super) fn succeed(&mut self, index: usize, updated: Updated) -> Result<()> {
        let node = &mut self.all[index];
        node.settle(if updated.is_unchanged() && node.reboots == 0 {
            State::Unchanged
        } else {
            State::Updated
        });
        node.reboot_owed = updated.reboot_owed;
        let (name, seen) = (node.name.clone(), self.cluster.node(&node.name));
        if let Some((digest, booted_at)) = node.digest.zip(seen.booted_at) {
            UpdatedNode { digest, booted_at, reboot_owed: node.reboot_owed.clone() }.write(&name);
        }
        let was_drained = seen.drain == Drain::ByRollout || node.reboots > 0;
        slurm::insist(|| {
            // An administrator may have given it another reason since.
            if was_drained && Cluster::look()?.node(&name).drain == Drain::ByRollout {
                scontrol(&[
                    "update",
                    &format!("NodeName={name}"),
                    "State=UNDRAIN",
                    slurm::NO_REASON,
                ])?;
            }
            holds::release_orphans(&self.cluster, &name)?;
            self.holds.release(&name)
        })
    }

    pub(super) fn fail(&mut self, index: usize, error: NodeError, drains: bool) -> Result<()> {
        let code = error.code.as_deref().unwrap_or(NODE_UNREACHABLE.name);
        let what = error.step.as_deref().unwrap_or("the update");
        let drained = if drains {
            self.drain(index, &format!("{what:.STEP_CHARACTERS$} failed ({code})"))
        } else {
            slurm::insist(|| self.look()).map(|()| false)
        };
        if drained.is_ok() && self.is_powered_down(index) {
            return self.let_go(index);
        }
        let node = &mut self.all[index];
        node.error = Some(error);
        node.drained = matches!(drained, Ok(true));
        node.settle(State::Failed);
        drained?;
        slurm::insist(|| self.holds.release(&node.name))
    }

    /// Returns whether it did. It leaves a node that is powered down, or has another's reason.
    pub(super) fn drain(&mut self, index: usize, why: &str) -> Result<bool> {
        let name = self.all[index].name.clone();
        let reason = format!("Reason={DRAIN_PREFIX}{}", why.replace(char::is_control, " "));
        let drained = slurm::insist(|| {
            self.cluster = Cluster::look()?;
            let drains =
                !self.is_powered_down(index) && self.cluster.node(&name).drain != Drain::ByOthers;
            if drains {
                scontrol(&["update", &format!("NodeName={name}"), "State=DRAIN", &reason])?;
            }
            Ok(drains)
        });
        // The hold is then all that keeps jobs off the node.
        drained.inspect_err(|_| self.holds.abandon(&name))
    }
}
