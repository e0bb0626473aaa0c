//! Keeping new jobs off a node, with a reservation that ends by itself unless it is renewed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_runners::ProcessId;

use super::cluster::{Cluster, RESERVATION_PREFIX};
use super::slurm::{self, scontrol};

/// How long a node that waits for its jobs stays held if every process of the rollout is killed.
pub const LEASE: Duration = Duration::from_secs(120);
const RENEW_WITH_LEFT: Duration = Duration::from_secs(90);
/// `IGNORE_JOBS` lets running jobs finish. `MAINT` also keeps out the jobs of other reservations.
const FLAGS: &str = "Flags=MAINT,IGNORE_JOBS,OVERLAP";

pub struct Holds {
    owner: ProcessId,
    /// When each node's reservation ends.
    ends: BTreeMap<String, Instant>,
}

impl Holds {
    pub fn new() -> Self {
        Self { owner: ProcessId::current(), ends: BTreeMap::new() }
    }

    pub fn contains(&self, node: &str) -> bool {
        self.ends.contains_key(node)
    }

    fn name(&self, node: &str) -> String {
        format!("{RESERVATION_PREFIX}{}-{node}", self.owner)
    }

    /// Holds the node for `length` from now, whether or not it is held already.
    pub fn hold(&mut self, node: &str, length: Duration) -> Result<()> {
        let name = format!("ReservationName={}", self.name(node));
        let (nodes, end) = (format!("Nodes={node}"), format!("EndTime=now+{}", length.as_secs()));
        // Noted first, since a request whose answer is lost may still have made the reservation.
        let was_held = self.contains(node);
        self.ends.entry(node.to_owned()).or_insert_with(Instant::now);
        let ends = Instant::now() + length;
        if !was_held || scontrol(&["update", &name, &end]).is_err() {
            scontrol(&[
                "create",
                "reservation",
                &name,
                &nodes,
                "Users=root",
                "StartTime=now",
                &end,
                FLAGS,
            ])?;
        }
        self.ends.insert(node.to_owned(), ends);
        Ok(())
    }

    /// Renews the holds that would soon end, and makes again any that the controller has lost.
    pub fn renew(&mut self, cluster: &Cluster) -> Result<()> {
        for (node, ends) in self.ends.clone() {
            let left = ends.saturating_duration_since(Instant::now());
            if left < RENEW_WITH_LEFT || !cluster.holds.contains(&self.name(&node)) {
                self.hold(&node, left.max(LEASE))?;
            }
        }
        Ok(())
    }

    pub fn release(&mut self, node: &str) -> Result<()> {
        delete(&self.name(node))?;
        self.ends.remove(node);
        Ok(())
    }

    pub fn release_all(&mut self) -> Result<()> {
        let nodes: Vec<_> = self.ends.keys().cloned().collect();
        nodes.iter().try_for_each(|node| slurm::insist(|| self.release(node)))
    }

    /// Leaves the reservation to run out.
    pub fn abandon(&mut self, node: &str) {
        self.ends.remove(node);
    }
}

/// Ends the holds that killed rollouts left on a node. Call this only after an update of the node,
/// which has waited for any update that they had started.
pub fn release_orphans(cluster: &Cluster, node: &str) -> Result<()> {
    let is_orphan = |name: &&String| {
        let owner = name
            .strip_prefix(RESERVATION_PREFIX)
            .and_then(|it| it.strip_suffix(node)?.strip_suffix('-'));
        owner.and_then(|owner| owner.parse::<ProcessId>().ok()).is_some_and(|it| !it.is_alive())
    };
    cluster.holds.iter().filter(is_orphan).try_for_each(|name| delete(name))
}

fn delete(name: &str) -> Result<()> {
    match scontrol(&["delete", &format!("ReservationName={name}")]) {
        Err(error) if Cluster::look()?.holds.contains(name) => Err(error),
        _ => Ok(()),
    }
}
