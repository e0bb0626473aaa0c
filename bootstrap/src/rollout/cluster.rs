//! The cluster at one moment, as Slurm shows it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_runners::codes::NO_SUCH_NODE;

use super::settings::Settings;
use super::slurm::{self, field, scontrol};

/// Starts the name of every reservation that a rollout makes.
pub const RESERVATION_PREFIX: &str = "bootpack-";
/// Starts the reason of every drain that a rollout sets.
pub const DRAIN_PREFIX: &str = "bootpack rollout: ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Idle,
    /// It has a job, or is powering up.
    Busy,
    /// The controller has not heard from it, as for a moment after either has restarted.
    Unheard,
    /// It is powered down, or on its way there.
    PoweredDown,
    /// It will be powered down once it has no job, as every node of an exclusive partition is.
    Leaving,
    /// It is out of service for a reason that is not a rollout's.
    Unavailable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlurmNode {
    pub condition: Condition,
    pub drain: Drain,
    /// In seconds since the Unix epoch.
    pub booted_at: Option<u64>,
    pub slurmd_started_at: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    None,
    ByRollout,
    /// Also a node that is down or failing. Its reason must not be replaced.
    ByOthers,
}

pub struct Cluster {
    nodes: HashMap<String, SlurmNode>,
    /// The names of the reservations that this rollout or any other has made.
    pub holds: HashSet<String>,
}

impl Cluster {
    pub fn look() -> Result<Self> {
        let mut nodes: HashMap<_, _> =
            parse_nodes(&scontrol(&["--all", "show", "nodes"])?).collect();
        // A node whose jobs are all suspended shows as idle.
        for name in slurm::nodes_of_jobs("--states=suspended")? {
            let idle = nodes.get_mut(&name).filter(|node| node.condition == Condition::Idle);
            idle.into_iter().for_each(|node| node.condition = Condition::Busy);
        }
        let mut holds = HashSet::new();
        for line in scontrol(&["--oneliner", "show", "reservations"])?.lines() {
            let value = |name| field(line, name).unwrap_or_default();
            let name = value("ReservationName");
            if name.starts_with(RESERVATION_PREFIX) {
                holds.insert(name.to_owned());
            } else if value("State") == "ACTIVE"
                && value("Flags").split(',').any(|it| it == "MAINT")
            {
                // Jobs in another maintenance reservation are the only ones that ours lets in.
                for member in slurm::expand(value("Nodes"))? {
                    let up = nodes.get_mut(&member).filter(|node| {
                        !matches!(node.condition, Condition::PoweredDown | Condition::Leaving)
                    });
                    let why = format!("it is in the maintenance reservation {name}");
                    up.into_iter()
                        .for_each(|it| it.condition = Condition::Unavailable(why.clone()));
                }
            }
        }
        Ok(Self { nodes, holds })
    }

    /// Slurm hides cloud nodes that are powered down, unless it is configured otherwise.
    pub fn node(&self, name: &str) -> &SlurmNode {
        static HIDDEN: SlurmNode = SlurmNode {
            condition: Condition::PoweredDown,
            drain: Drain::None,
            booted_at: None,
            slurmd_started_at: None,
        };
        self.nodes.get(name).unwrap_or(&HIDDEN)
    }

    /// The nodes that are in one of the given partitions, and in the given list.
    pub fn select(&self, settings: &Settings) -> Result<BTreeSet<String>> {
        let listing = scontrol(&["--all", "--oneliner", "show", "partitions"])?;
        let mut partitions = HashMap::new();
        for line in listing.lines() {
            if let Some((name, nodes)) = field(line, "PartitionName").zip(field(line, "Nodes")) {
                partitions.insert(name, slurm::expand(nodes)?);
            }
        }
        let mut selected: BTreeSet<_> =
            partitions.values().flatten().chain(self.nodes.keys()).cloned().collect();
        if let Some(list) = &settings.nodes {
            let named: BTreeSet<_> = slurm::expand(list)?.into_iter().collect();
            let unknown = named.difference(&selected).next();
            ensure_with!(
                unknown.is_none(),
                NO_SUCH_NODE,
                "Slurm has no node {}",
                unknown.unwrap_or(list)
            );
            selected = named;
        }
        let mut members = HashSet::new();
        for name in &settings.partitions {
            ensure_with!(
                partitions.contains_key(&**name),
                NO_SUCH_NODE,
                "Slurm has no partition {name}"
            );
            members.extend(&partitions[&**name]);
        }
        selected.retain(|node| settings.partitions.is_empty() || members.contains(node));
        ensure_with!(!selected.is_empty(), NO_SUCH_NODE, "that selects no node");
        Ok(selected)
    }
}

/// Reads `scontrol show nodes`, in which only a node's first line is not indented.
fn parse_nodes(listing: &str) -> impl Iterator<Item = (String, SlurmNode)> {
    let records = listing.strip_prefix("NodeName=").unwrap_or_default().split("\nNodeName=");
    records.filter_map(|record| {
        let line = |name| record.lines().find_map(|line| line.trim_start().strip_prefix(name));
        let first_word = |text: &str| text.split_whitespace().next().map(str::to_owned);
        let reason = line("Reason=").unwrap_or_default();
        // Slurm appends who set it, and when.
        let reason = reason.rsplit_once(" [").map_or(reason, |(text, _)| text);
        let (condition, drain) = classify(&first_word(line("State=")?)?, reason);
        let time = |name| field(record, name)?.parse().ok();
        let booted_at = time("BootTime");
        let slurmd_started_at = time("SlurmdStartTime");
        Some((first_word(record)?, SlurmNode { condition, drain, booted_at, slurmd_started_at }))
    })
}

/// `state` is a base state and its flags, such as `MIXED+CLOUD+DRAIN`.
fn classify(state: &str, reason: &str) -> (Condition, Drain) {
    let words: Vec<_> = state.split('+').collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let drain = match has(&["DRAIN"]) {
        _ if has(&["DOWN", "FAIL"]) => Drain::ByOthers,
        true if reason.starts_with(DRAIN_PREFIX) => Drain::ByRollout,
        true => Drain::ByOthers,
        false => Drain::None,
    };
    let condition = if has(&["POWERED_DOWN", "POWERING_DOWN"]) {
        Condition::PoweredDown
    } else if has(&["POWER_DOWN"]) {
        Condition::Leaving
    } else if drain == Drain::ByOthers
        || has(&["REBOOT_REQUESTED", "REBOOT_ISSUED", "INVALID_REG"])
        || !has(&["IDLE", "MIXED", "ALLOCATED", "UNKNOWN"])
    {
        let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        Condition::Unavailable(format!("it is {state}{reason}"))
    } else if has(&["POWERING_UP", "POWER_UP"]) {
        Condition::Busy
    } else if has(&["NOT_RESPONDING", "UNKNOWN"]) {
        Condition::Unheard
    } else if has(&["IDLE"]) && !has(&["COMPLETING"]) {
        Condition::Idle
    } else {
        Condition::Busy
    };
    (condition, drain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_node_that_is_up_in_service_and_without_a_job_is_idle() {
        let ours = format!("{DRAIN_PREFIX}runner:a.sh failed");
        let unavailable = |why: &str| Condition::Unavailable(why.to_owned());
        for (state, reason, condition, drain) in [
            ("IDLE+CLOUD+MAINTENANCE+RESERVED", "", Condition::Idle, Drain::None),
            ("IDLE+PLANNED", "", Condition::Idle, Drain::None),
            ("IDLE+DRAIN", &ours, Condition::Idle, Drain::ByRollout),
            ("IDLE+COMPLETING", "", Condition::Busy, Drain::None),
            ("MIXED", "", Condition::Busy, Drain::None),
            ("IDLE+CLOUD+NOT_RESPONDING+POWERING_UP", "", Condition::Busy, Drain::None),
            ("IDLE+NOT_RESPONDING", "", Condition::Unheard, Drain::None),
            ("UNKNOWN", "", Condition::Unheard, Drain::None),
            ("IDLE+CLOUD+POWERED_DOWN", "", Condition::PoweredDown, Drain::None),
            ("DOWN+CLOUD+POWERING_DOWN", "x", Condition::PoweredDown, Drain::ByOthers),
            ("MIXED+POWER_DOWN", "", Condition::Leaving, Drain::None),
            ("IDLE+DRAIN", "bad fan", unavailable("it is IDLE+DRAIN: bad fan"), Drain::ByOthers),
            (
                "DOWN+DRAIN",
                &ours,
                unavailable(&format!("it is DOWN+DRAIN: {ours}")),
                Drain::ByOthers,
            ),
            ("FUTURE", "", unavailable("it is FUTURE"), Drain::None),
        ] {
            assert_eq!(classify(state, reason), (condition, drain), "{state}");
        }
    }

    #[test]
    fn a_reason_is_only_text() {
        let listing = "NodeName=a Arch=x86_64\n   State=IDLE+DRAIN Weight=1\n   BootTime=17 SlurmdStartTime=18\n   \
                       Reason=see NodeName=b State=IDLE [x] [root@19]\n\nNodeName=b\n   State=MIXED\n   BootTime=None\n";
        let nodes: Vec<_> =
            parse_nodes(listing).map(|(name, it)| (name, it.condition, it.booted_at)).collect();
        let why = "it is IDLE+DRAIN: see NodeName=b State=IDLE [x]";
        assert_eq!(
            nodes,
            [
                ("a".into(), Condition::Unavailable(why.into()), Some(17)),
                ("b".into(), Condition::Busy, None)
            ]
        );
    }
}
