//! Working on several held nodes at once: asking what they run, and updating them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_runners::codes::NODE_UNREACHABLE;

use super::cluster::{Cluster, Condition, DRAIN_PREFIX, Drain};
use super::holds::{self, Holds, LEASE};
use super::node::{Node, State};
use super::remote::{self, NodeError, Remote, Updated};
use super::resume::{self, UpdatedNode};
use super::settings::Settings;
use super::slurm::{self, scontrol};
use super::table::Table;
use super::worker::Interruption;

const POLL_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_secs(3);
const REASON_CHARACTERS: usize = 200;

/// The nodes of a rollout, and what it does to them.
pub struct Nodes<'a> {
    pub settings: &'a Settings,
    pub interruption: &'a Interruption,
    pub all: Vec<Node>,
    pub holds: Holds,
    pub table: Table,
    /// The latest look.
    pub cluster: Cluster,
    waves: usize,
}

impl<'a> Nodes<'a> {
    pub fn new(
        settings: &'a Settings,
        interruption: &'a Interruption,
        all: Vec<Node>,
        cluster: Cluster,
    ) -> Self {
        Self {
            settings,
            interruption,
            all,
            holds: Holds::new(),
            table: Table::new(),
            cluster,
            waves: 0,
        }
    }

    pub fn look(&mut self) -> Result<()> {
        self.cluster = Cluster::look()?;
        self.holds.renew(&self.cluster)
    }

    /// Finds each node's stub by the bundle that the node runs.
    pub fn identify(&mut self, chosen: &[usize]) -> Result<()> {
        let start = |nodes: &mut Self, index: usize| Remote::list_runs(&nodes.all[index].name);
        self.on_each(chosen, start, |nodes, index, remote| {
            let stubs = &nodes.settings.stubs;
            let names = match remote.run_names() {
                Ok(names) => names,
                Err(error) => return nodes.fail(index, error, false),
            };
            let is_run = |stub: &usize| names.contains(&stubs[*stub].bundle.replace('/', "+"));
            let (node, runs) = (&mut nodes.all[index], names.join(" and ").replace('+', "/"));
            node.reason = Some(match (0..stubs.len()).filter(is_run).collect::<Vec<_>>()[..] {
                [stub] => {
                    node.assign(stubs, stub);
                    return Ok(());
                }
                [] if names.is_empty() => "no bundle has run on it".to_owned(),
                [] => format!("it runs {runs}, and no stub was given for that"),
                _ => format!("it runs {runs}; roll those out one at a time"),
            });
            node.settle(State::Skipped);
            slurm::insist(|| nodes.holds.release(&nodes.all[index].name))
        })
    }

    pub fn update(&mut self, chosen: &[usize], is_canary: bool) -> Result<()> {
        let limit = self.settings.timeout;
        // An update outlives a rollout that is killed, so the hold must last until it has ended.
        for &index in chosen {
            self.holds.hold(&self.all[index].name, limit + remote::GRACE + LEASE)?;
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

        let start = |nodes: &mut Self, index: usize| {
            let node = &mut nodes.all[index];
            let stub = &nodes.settings.stubs[node.stub.expect("a wave has identified nodes")].stub;
            resume::forget(&node.name);
            let remote = Remote::update(&node.name, &stub.text, limit)?;
            (node.state, node.wave, node.canary) = (State::Updating, Some(nodes.waves), is_canary);
            Ok(remote)
        };
        self.on_each(&free, start, |nodes, index, remote| match remote.updated() {
            Ok(updated) => nodes.succeed(index, updated),
            Err(error) => nodes.fail(index, error, true),
        })
    }

    /// Whatever goes wrong, it returns only when every script that it has started has ended.
    fn on_each(
        &mut self,
        chosen: &[usize],
        start: impl Fn(&mut Self, usize) -> Result<Remote>,
        conclude: impl Fn(&mut Self, usize, Remote) -> Result<()>,
    ) -> Result<()> {
        let mut running = Vec::new();
        let mut result = chosen.iter().try_for_each(|&index| {
            running.push((index, start(self, index)?));
            Ok(())
        });
        let mut last_look = Instant::now();
        while !running.is_empty() {
            self.table.show(&self.all);
            thread::sleep(POLL_EVERY);
            for (index, remote) in running.extract_if(.., |(_, remote)| remote.has_ended()) {
                result = result.and(conclude(self, index, remote));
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
                let is_gone = |index: usize| self.is_powered_down(index);
                running.iter_mut().filter(|it| is_gone(it.0)).for_each(|it| it.1.give_up());
            }
        }
        result
    }

    fn is_powered_down(&self, index: usize) -> bool {
        self.cluster.node(&self.all[index].name).condition == Condition::PoweredDown
    }

    fn succeed(&mut self, index: usize, updated: Updated) -> Result<()> {
        let node = &mut self.all[index];
        node.settle(if updated.is_unchanged() { State::Unchanged } else { State::Updated });
        node.reboot_owed = updated.reboot_owed;
        let (name, seen) = (node.name.clone(), self.cluster.node(&node.name));
        if let Some((digest, booted_at)) = node.digest.zip(seen.booted_at) {
            UpdatedNode { digest, booted_at, reboot_owed: node.reboot_owed.clone() }.write(&name);
        }
        let was_drained = seen.drain == Drain::ByRollout;
        slurm::insist(|| {
            // An administrator may have given it another reason since.
            if was_drained && Cluster::look()?.node(&name).drain == Drain::ByRollout {
                scontrol(&["update", &format!("NodeName={name}"), "State=UNDRAIN"])?;
            }
            holds::release_orphans(&self.cluster, &name)?;
            self.holds.release(&name)
        })
    }

    /// A node that was only being asked a question is as it was, and stays in service.
    fn fail(&mut self, index: usize, error: NodeError, was_updating: bool) -> Result<()> {
        let name = self.all[index].name.clone();
        let reason = format!("Reason={}", drain_reason(&error));
        let drained = slurm::insist(|| {
            self.cluster = Cluster::look()?;
            let drains = was_updating
                && !self.is_powered_down(index)
                && self.cluster.node(&name).drain != Drain::ByOthers;
            if drains {
                scontrol(&["update", &format!("NodeName={name}"), "State=DRAIN", &reason])?;
            }
            Ok(drains)
        });
        // Slurm counts a node without a job as idle, and may power it down at any moment.
        let is_gone = drained.is_ok() && self.is_powered_down(index);
        let node = &mut self.all[index];
        if is_gone {
            (node.state, node.canary, node.wave) = (State::PoweredDown, false, None);
        } else {
            (node.error, node.drained) = (Some(error), matches!(drained, Ok(true)));
            node.settle(State::Failed);
        }
        // The hold is then all that keeps jobs off the node.
        drained.inspect_err(|_| self.holds.abandon(&name))?;
        slurm::insist(|| self.holds.release(&name))
    }
}

fn drain_reason(error: &NodeError) -> String {
    let code = error.code.as_deref().unwrap_or(NODE_UNREACHABLE.name);
    let what = error.step.as_deref().unwrap_or("the update");
    let what = what.replace(char::is_control, " ");
    format!("{DRAIN_PREFIX}{what:.REASON_CHARACTERS$} failed ({code})")
}
