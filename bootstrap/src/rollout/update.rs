//! One node's update, through the reboots that it needs.

use std::time::Instant;

use anyhow::Result;
use bootpack_runners::codes::{REBOOT_FAILED, REBOOT_LOOP};

use super::node::State;
use super::visit::{NodeError, Visit};
use super::wave::Nodes;
use crate::planner::MOST_REBOOTS;

pub enum Phase {
    Updating(Visit),
    /// The visit that gave the order is kept, so that the order is not lost on its way.
    Rebooting(Visit, Reboot),
    /// `slurmd` has started again, and the node is asked whether that is a new boot.
    Returning(Visit, Reboot),
}

pub struct Reboot {
    step: String,
    /// When the `slurmd` from before the reboot started.
    slurmd_started_at: Option<u64>,
    give_up_at: Instant,
}

impl Nodes<'_> {
    /// Returns `None` when the node's part is over.
    pub(super) fn advance_update(&mut self, index: usize, phase: Phase) -> Result<Option<Phase>> {
        match phase {
            Phase::Updating(visit) => self.await_result(index, visit),
            Phase::Rebooting(visit, reboot) => self.await_slurmd(index, visit, reboot),
            Phase::Returning(visit, reboot) => self.await_greeting(index, visit, reboot),
        }
    }

    pub(super) fn begin_update(&mut self, index: usize, mut visit: Visit) -> Phase {
        let node = &mut self.all[index];
        visit.order_update(&self.stubs.all[node.stub.expect("a wave has identified nodes")].text);
        node.state = State::Updating;
        Phase::Updating(visit)
    }

    fn await_result(&mut self, index: usize, mut visit: Visit) -> Result<Option<Phase>> {
        let Some(mut updated) = visit.updated() else { return Ok(Some(Phase::Updating(visit))) };
        if let Some(step) = updated.awaits_reboot().filter(|_| self.settings.reboots) {
            let earlier = self.all[index].rebooted_for.iter().filter(|asker| **asker == step);
            let refusal = if updated.is_undone_by_boot() {
                let why = "it needs a reboot, which would run the other stub that is in the VM's \
                           metadata; put this bundle's stub in its startup-script";
                NodeError::new(REBOOT_FAILED, why.to_owned())
            } else if earlier.count() >= MOST_REBOOTS as usize {
                let why = format!("it has rebooted the node {MOST_REBOOTS} times and asks again");
                NodeError::new(REBOOT_LOOP, why)
            } else {
                return self.reboot(index, visit, step).map(Some);
            };
            updated.error = Some(refusal.at(&step));
        }
        drop(visit);
        match updated.error.take() {
            Some(error) => self.fail(index, error, true)?,
            None => self.succeed(index, updated)?,
        }
        Ok(None)
    }

    /// The drain outlasts a rollout that is killed, so no job meets a node that is half updated.
    fn reboot(&mut self, index: usize, mut visit: Visit, step: String) -> Result<Phase> {
        if let Err(error) = self.drain(index, &format!("rebooting for {step}")) {
            // Its hold has been given up, so it must not be tried again.
            let node = &mut self.all[index];
            let why = format!("it could not be drained for its reboot: {error:#}");
            node.error = Some(NodeError::new(REBOOT_FAILED, why).at(&step));
            node.settle(State::Failed);
            return Err(error);
        }
        visit.order_reboot();
        let node = &mut self.all[index];
        node.state = State::Rebooting;
        node.reboots += 1;
        node.rebooted_for.push(step.clone());
        let reboot = Reboot {
            step,
            slurmd_started_at: self.cluster.node(&node.name).slurmd_started_at,
            give_up_at: Instant::now() + self.settings.timeout,
        };
        Ok(Phase::Rebooting(visit, reboot))
    }

    fn await_slurmd(
        &mut self,
        index: usize,
        visit: Visit,
        mut reboot: Reboot,
    ) -> Result<Option<Phase>> {
        let started_at = self.cluster.node(&self.all[index].name).slurmd_started_at;
        if started_at.is_some() && started_at != reboot.slurmd_started_at {
            drop(visit);
            reboot.slurmd_started_at = started_at;
            return Ok(Some(Phase::Returning(self.start_visit(index)?, reboot)));
        } else if Instant::now() < reboot.give_up_at {
            return Ok(Some(Phase::Rebooting(visit, reboot)));
        }
        let why = "the node was not back from its reboot within --timeout".to_owned();
        self.fail(index, NodeError::new(REBOOT_FAILED, why).at(&reboot.step), true).map(|()| None)
    }

    fn await_greeting(
        &mut self,
        index: usize,
        mut visit: Visit,
        reboot: Reboot,
    ) -> Result<Option<Phase>> {
        match visit.greeting() {
            None => Ok(Some(Phase::Returning(visit, reboot))),
            Some(Ok(greeting)) if greeting.boot_id == self.all[index].boot_id => {
                Ok(Some(Phase::Rebooting(visit, reboot)))
            }
            // Slurm runs no script after a reboot, so this update does all that a boot would.
            Some(Ok(greeting)) => {
                self.all[index].boot_id = greeting.boot_id;
                Ok(Some(self.begin_update(index, visit)))
            }
            Some(Err(error)) => self.fail(index, error, true).map(|()| None),
        }
    }
}
