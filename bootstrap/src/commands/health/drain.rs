//! This node's drain in Slurm.

use std::env;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::codes::SLURM_FAILED;
use bootpack_runners::disk;
use serde::Serialize;

use crate::rollout::slurm::{field, scontrol};

/// A drain is ours if its reason starts with this.
const MARK: &str = "bootpack health: ";
const MOST_REASON_CHARACTERS: usize = 200;
/// With one of these, the node's one reason is in use.
const OUT_OF_SERVICE: [&str; 3] = ["DRAIN", "DOWN", "FAIL"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Drain {
    Drained,
    Resumed,
    InService,
    /// Someone else has taken the node out of service.
    LeftAlone,
}

impl Drain {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Drained => "The node is drained in Slurm.",
            Self::Resumed => "The node's drain in Slurm is lifted.",
            Self::InService => "The node is not drained in Slurm.",
            Self::LeftAlone => "Slurm has the node out of service for another reason, which stays.",
        }
    }
}

/// Drains the node for `problem`. Without one, it lifts a drain of its own.
pub fn set(problem: Option<&str>) -> Result<Drain> {
    let name = node_name()?;
    let record = scontrol(&["show", "node", &name])?;
    let drain = decide(&record, problem.is_some())?;
    let node = format!("NodeName={name}");
    match (drain, problem) {
        (Drain::Drained, Some(problem)) => {
            // scontrol drops a double quote at the end.
            let problem = problem.replace('"', "'");
            let reason = format!("{MARK}{problem:.MOST_REASON_CHARACTERS$}");
            // The same reason again would move the time since which Slurm shows the node as drained.
            if reason_in(&record) != Some(&reason) {
                scontrol(&["update", &node, "State=DRAIN", &format!("Reason={reason}")])?;
            }
        }
        // Unlike RESUME, this leaves a node down that Slurm has found to be down meanwhile.
        (Drain::Resumed, _) => {
            _ = scontrol(&["update", &node, "State=UNDRAIN", crate::rollout::slurm::NO_REASON])?
        }
        _ => {}
    }
    Ok(drain)
}

/// `record` is what `scontrol show node` prints.
fn decide(record: &str, has_problem: bool) -> Result<Drain> {
    let state = field(record, "State")
        .with_code(SLURM_FAILED, || "scontrol shows no state for the node")?;
    let flags = Vec::from_iter(state.split('+').map(|flag| flag.trim_end_matches(['*', '~', '#'])));
    let is_ours = flags.contains(&"DRAIN")
        && reason_in(record).is_some_and(|reason| reason.starts_with(MARK));
    // `scontrol reboot ASAP` relies on the drain, and keeps the reason that it finds.
    let awaits_reboot = flags.iter().any(|flag| flag.starts_with("REBOOT"));
    let is_out = flags.iter().any(|flag| OUT_OF_SERVICE.contains(flag));
    Ok(if is_out && (!is_ours || awaits_reboot) {
        Drain::LeftAlone
    } else if has_problem {
        Drain::Drained
    } else if is_ours {
        Drain::Resumed
    } else {
        Drain::InService
    })
}

/// Without the `[user@time]` that Slurm adds.
fn reason_in(record: &str) -> Option<&str> {
    let reason = record.lines().find_map(|line| line.trim_start().strip_prefix("Reason="))?;
    Some(reason.rsplit_once(" [").map_or(reason, |(text, _)| text))
}

/// slurmd tells its `HealthCheckProgram` the name. Otherwise it is the short host name, as for slurmd.
fn node_name() -> Result<String> {
    if let Some(name) = env::var("SLURMD_NODENAME").ok().filter(|name| !name.is_empty()) {
        return Ok(name);
    }
    let host = disk::read_text("/proc/sys/kernel/hostname")?;
    Ok(host.trim().split('.').next().unwrap_or_default().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_drain_of_our_own_is_replaced_or_lifted() {
        let ours = "bootpack health: runner:gpus: State=bad";
        let left_alone = [Drain::LeftAlone; 2];
        for (state, reason, when_well_and_ill) in [
            ("IDLE+CLOUD", "", [Drain::InService, Drain::Drained]),
            ("MIXED+POWER_DOWN", "", [Drain::InService, Drain::Drained]),
            ("IDLE+MAINTENANCE+RESERVED", "", [Drain::InService, Drain::Drained]),
            ("ALLOCATED+DRAIN", ours, [Drain::Resumed, Drain::Drained]),
            ("IDLE+DRAIN", "new disk, then bootpack health: again", left_alone),
            ("DOWN*", "Not responding", left_alone),
            ("IDLE+FAIL", "fan", left_alone),
            ("MIXED+DRAIN+REBOOT_REQUESTED", ours, left_alone),
        ] {
            let record =
                format!("NodeName=n1\n   State={state} Weight=1\n   Reason={reason} [root@1]\n");
            let found = [false, true].map(|has_problem| decide(&record, has_problem).unwrap());
            assert_eq!(found, when_well_and_ill, "{state}");
        }
    }
}
