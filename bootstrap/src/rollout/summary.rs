//! How a rollout ended, as JSON and as text.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use bootpack_runners::codes::SLURM_FAILED;
use serde::Serialize;

use super::node::{Node, State};
use super::table::{counts, headline};
use super::visit;
use crate::console::plain;
use crate::failure::Failure;

const NAMES_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Summary {
    /// The rollout went through, and no node failed. Some may have been skipped.
    succeeded: bool,
    pub error: Option<Error>,
    counts: BTreeMap<State, usize>,
    /// By name.
    nodes: Vec<Node>,
}

#[derive(Serialize)]
pub struct Error {
    pub code: &'static str,
    pub message: String,
}

impl Summary {
    pub(super) fn new(nodes: Vec<Node>, ended: Result<()>) -> Self {
        let failure = ended.err().map(|error| Failure::of(&error, SLURM_FAILED));
        let error = failure.map(|it| Error { code: it.code.name, message: it.message });
        Self { succeeded: error.is_none(), error, counts: counts(&nodes), nodes }
    }
}

/// The heading of a node's group, if it needs a word beyond the counts.
fn heading(node: &Node) -> Option<String> {
    Some(match (node.state, &node.error, &node.reboot_owed) {
        (_, Some(error), _) => {
            let place = error.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
            format!("Failed{place}{}", if node.drained { ", and drained" } else { "" })
        }
        (_, _, Some(step)) => format!("A reboot is owed, for {step}"),
        (State::Skipped, ..) => format!("Skipped because {}", node.detail()),
        (State::PoweredDown, ..) if node.reason.is_some() => {
            format!("Left alone because {}", node.detail())
        }
        (State::PoweredDown, ..) => "Powered down, so left alone".to_owned(),
        (State::Pending, ..) => "Not reached".to_owned(),
        _ => return None,
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for node in &self.nodes {
            heading(node)
                .into_iter()
                .for_each(|it| groups.entry((node.state, it)).or_default().push(node));
        }
        for ((_, heading), nodes) in groups {
            let mut names: Vec<_> =
                nodes.iter().take(NAMES_SHOWN).map(|it| it.name.clone()).collect();
            names.extend(
                (nodes.len() > NAMES_SHOWN)
                    .then(|| format!("and {} more", nodes.len() - NAMES_SHOWN)),
            );
            writeln!(f, "{}: {}", plain(&heading), names.join(", "))?;
            if let Node { name, error: Some(error), .. } = nodes[0] {
                let code = error.code.as_ref().map(|code| format!(" [{code}]")).unwrap_or_default();
                writeln!(f, "  {name}: {}", plain(&format!("{}{code}", error.message)))?;
                writeln!(f, "  Its output is in {}", visit::log_path(name).display())?;
            }
        }
        writeln!(f, "{}", headline(&self.nodes))
    }
}
