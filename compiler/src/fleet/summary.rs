//! The fleet at one moment, grouped for reading.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;

use bootpack_bundle::BundleKey;
use serde::Serialize;

use super::node::{Node, NodeState};
use super::silence;
use crate::text::{count, listed, shell_word};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub bundle: BundleKey,
    /// Enough VMs were found, and all of them succeeded.
    pub succeeded: bool,
    /// Some VMs could still have finished or appeared.
    pub timed_out: bool,
    pub expected_count: usize,
    pub counts: BTreeMap<NodeState, usize>,
    pub failures: Vec<Failure>,
    pub silences: Vec<Silence>,
    pub unreachable_zones: Vec<String>,
    /// Sorted by state, failures first.
    pub nodes: Vec<Node>,
}

/// The VMs that failed at one step, with the error that the first of them reported.
#[derive(Debug, Serialize)]
pub struct Failure {
    /// None for a failure before the first step.
    pub step: Option<String>,
    pub nodes: Vec<String>,
    pub error: Option<String>,
    pub error_code: Option<String>,
    /// From Cloud Logging, or from the guest attribute of an older `bootpack-vm`.
    pub log_tail: Vec<String>,
    /// How to get the step's output, where `log_tail` does not have it.
    pub log_hint: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Silence {
    pub cause: String,
    pub nodes: Vec<String>,
}

impl Summary {
    pub(super) fn new(
        bundle: BundleKey,
        mut nodes: Vec<Node>,
        expected_count: usize,
        unreachable_zones: Vec<String>,
    ) -> Self {
        use NodeState::{Failed, Rebooting, Running, Silent, Succeeded};
        nodes.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        let those = |state| nodes.iter().filter(move |node| node.state == state);
        let failure = |(step, mut group): (Option<&str>, Vec<&Node>)| {
            // The first VM is the one whose error and output are shown.
            group.sort_by_key(|node| node.report().is_none_or(|it| it.log_tail.is_empty()));
            let report = group[0].report();
            let log_tail = report.map(|report| report.log_tail.clone()).unwrap_or_default();
            Failure {
                step: step.map(str::to_owned),
                nodes: names(&group),
                error: report.and_then(|report| report.error.clone()),
                error_code: group[0].report.as_ref().and_then(|it| it.error_code.clone()),
                log_hint: step.filter(|_| log_tail.is_empty()).map(|step| {
                    format!(
                        "For its output, run on the VM: sudo bootpack-vm logs {}",
                        shell_word(step)
                    )
                }),
                log_tail,
            }
        };
        let silences = grouped(those(Silent), |node| node.cause.clone().unwrap_or_default());
        let is_whole = nodes.len() >= expected_count && unreachable_zones.is_empty();
        let states = [Failed, Silent, Rebooting, Running, Succeeded];
        Self {
            bundle,
            succeeded: is_whole && those(Succeeded).count() == nodes.len(),
            timed_out: !is_whole || !nodes.iter().all(Node::is_settled),
            expected_count,
            counts: states.map(|state| (state, those(state).count())).into(),
            failures: grouped(those(Failed), Node::step).map(failure).collect(),
            silences: silences.map(|(cause, it)| Silence { cause, nodes: names(&it) }).collect(),
            unreachable_zones,
            nodes,
        }
    }

    /// For after a change to `nodes`.
    pub(super) fn group_again(&mut self) {
        let (nodes, zones) = (take(&mut self.nodes), take(&mut self.unreachable_zones));
        *self = Self::new(self.bundle.clone(), nodes, self.expected_count, zones);
    }

    /// "5 VMs: 1 failed, 4 succeeded"
    pub fn headline(&self) -> String {
        let counts = self.counts.iter().filter(|(_, number)| **number > 0);
        let counts: Vec<_> = counts.map(|(state, number)| format!("{number} {state}")).collect();
        let found = count(self.nodes.len(), "VM");
        match self.nodes.len() {
            0 => "No VM found".to_owned(),
            total if total < self.expected_count => {
                format!("{found} of {} expected: {}", self.expected_count, counts.join(", "))
            }
            _ => format!("{found}: {}", counts.join(", ")),
        }
    }
}

/// The largest group comes first.
pub(super) fn grouped<'a, T: 'a, K: Ord>(
    nodes: impl Iterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
) -> impl Iterator<Item = (K, Vec<&'a T>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    nodes.for_each(|node| groups.entry(key(node)).or_default().push(node));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, group)| Reverse(group.len()));
    groups.into_iter()
}

fn names(nodes: &[&Node]) -> Vec<String> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Failure { step, nodes, error, error_code, log_tail, log_hint } in &self.failures {
            let place = step.as_ref().map_or("before any step".into(), |step| format!("at {step}"));
            writeln!(f, "Failed {place}: {}", listed(nodes))?;
            if let Some(error) = error {
                let label =
                    error_code.as_ref().map(|code| format!(" [{code}]")).unwrap_or_default();
                writeln!(f, "  {}: {}{label}", nodes[0], error.trim_end_matches(&label))?;
            }
            log_hint.iter().try_for_each(|hint| writeln!(f, "  {hint}"))?;
            log_tail.iter().try_for_each(|line| writeln!(f, "  | {line}"))?;
            writeln!(f)?;
        }
        for Silence { cause, nodes } in &self.silences {
            writeln!(f, "Silent: {}\n  Likely cause: {cause}\n", listed(nodes))?;
        }
        let is_busy =
            |node: &&Node| matches!(node.state, NodeState::Running | NodeState::Rebooting);
        for ((state, step), group) in
            grouped(self.nodes.iter().filter(is_busy), |it| (it.state, it.step()))
        {
            let place = step.map(|step| format!(" at {step}")).unwrap_or_default();
            writeln!(f, "Still {state}{place}: {}\n", listed(names(&group)))?;
        }
        if !self.unreachable_zones.is_empty() {
            writeln!(
                f,
                "No answer, so there may be more VMs: {}\n",
                listed(&self.unreachable_zones)
            )?;
        }
        let ending = if self.timed_out { " when the time ran out" } else { "" };
        writeln!(f, "{}{ending}", self.headline())?;
        if self.nodes.is_empty() {
            writeln!(f, "{}", silence::why_no_vms(&self.bundle.deployment))?;
        }
        Ok(())
    }
}
