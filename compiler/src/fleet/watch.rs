//! Lists the VMs and reads their reports, once for each look that `wait` takes.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Once, OnceLock};
use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::report::{NAMESPACE, Report};
use jiff::Timestamp;

use super::node::{Node, NodeState};
use super::silence::{self, IgnoredReports};
use super::{Expected, Summary, reports};
use crate::codes;
use crate::console::note;
use crate::deployment::SlurmGroups;
use crate::gcp::ApiError;
use crate::gcp::compute::{self, Instance, Listing, Metadata};
use crate::parallel;
use crate::text::listed;

/// How many VMs are asked at once.
pub(super) const THREADS: usize = 32;
/// The most that are read from one VM. Each can cost a read of the store, and any user there can
/// add more.
pub(super) const MOST_REPORTS: usize = 64;

/// Which VMs to follow.
pub struct Selection {
    pub project: String,
    /// Empty for all that carry the deployment's label.
    pub names: Vec<String>,
    pub labels: Vec<(String, String)>,
    /// The least number of VMs that is a success.
    pub count: usize,
    /// Runs that began earlier do not count.
    pub since: Option<Timestamp>,
    /// The VMs that have no script by this are left out, unless they are named.
    pub slurm_groups: SlurmGroups,
}

impl Selection {
    pub(super) fn list(&self, deployment: &str) -> Result<Listing> {
        let names: HashSet<_> = self.names.iter().collect();
        let mut listing =
            compute::instances(&self.project, names.is_empty().then_some(deployment))?;
        listing.instances.retain(|instance| {
            (names.is_empty() || names.contains(&instance.name))
                && self.labels.iter().all(|(key, value)| instance.labels.get(key) == Some(value))
        });
        let has_no_script =
            |instance: &mut Instance| names.is_empty() && self.slurm_groups.has_no_script(instance);
        let left_out = Vec::from_iter(listing.instances.extract_if(.., has_no_script));
        if !left_out.is_empty() {
            static SAID: Once = Once::new();
            let left_out = listed(left_out.iter().map(|instance| &instance.name));
            SAID.call_once(|| note!("note: left out, as they have no bootpack script: {left_out}"));
        }
        Ok(listing)
    }
}

pub struct Watch {
    selection: Selection,
    expected: Expected,
    project_metadata: OnceLock<Option<Metadata>>,
    /// By name and zone. A VM that is deleted stays, so that its failure is not forgotten.
    nodes: BTreeMap<(String, String), Node>,
}

impl Watch {
    pub fn new(selection: Selection, expected: Expected) -> Self {
        Self { selection, expected, project_metadata: OnceLock::new(), nodes: BTreeMap::new() }
    }

    /// Lists the VMs and asks each that has not yet succeeded. None is asked after `cutoff`.
    pub fn look(&mut self, cutoff: Instant) -> Result<Summary> {
        let listing = self.selection.list(&self.expected.key.deployment)?;
        let (names, count) = (HashSet::from_iter(&self.selection.names), self.selection.count);
        let seen = parallel::try_map(&listing.instances, THREADS, |it| self.ask(it, cutoff))?;
        if listing.unreachable.is_empty() {
            self.nodes.values_mut().for_each(mark_gone);
        }
        self.nodes.extend(seen.into_iter().map(|it| ((it.name.clone(), it.zone.clone()), it)));

        let found: HashSet<_> = self.nodes.keys().map(|(name, _)| name).collect();
        let absent = names.difference(&found);
        let absent = absent.map(|name| silent(name, "", "the project has no such VM".into()));
        let nodes = self.nodes.values().cloned().chain(absent).collect();
        Ok(Summary::new(self.expected.key.clone(), nodes, count, listing.unreachable))
    }

    fn ask(&self, instance: &Instance, cutoff: Instant) -> Result<Node> {
        let (name, zone) = (&instance.name, instance.zone());
        let is_current = |it: &Report| reports::is_current(it, instance, self.selection.since);
        let is_down = matches!(instance.status.as_str(), "TERMINATED" | "STOPPED" | "SUSPENDED");
        let known = self.nodes.get(&(name.clone(), zone.to_owned()));
        let known = known.filter(|node| node.report().is_none_or(is_current));
        if let Some(node) = known.filter(|node| node.state == NodeState::Succeeded) {
            return Ok(Node { is_down, ..node.clone() });
        }
        let unanswered =
            |why: String| Ok(known.cloned().unwrap_or_else(|| silent(name, zone, why)));
        if Instant::now() > cutoff {
            return unanswered("the time ran out before it was asked".into());
        }
        let asked = compute::guest_attributes(&self.selection.project, instance, NAMESPACE);
        let values = match answer_of(asked)? {
            Ok(values) => values,
            Err(cause) => return unanswered(cause),
        };

        let (report, ignored) = self.choose_report(&values, is_current)?;
        let Some(report) = report else {
            let fetch = || compute::project_metadata(&self.selection.project).ok();
            let project = self.project_metadata.get_or_init(fetch).as_ref();
            let is_other_version = |report: &Report| self.expected.shares_key(report);
            let cause = silence::likely_cause(instance, project, &ignored, is_other_version);
            return Ok(Node { is_down, ..silent(name, zone, cause) });
        };
        let (name, zone, state) = (name.clone(), zone.to_owned(), report.state.into());
        Ok(Node { name, zone, state, cause: None, report: Some(report), is_down })
    }

    /// The report that decides a VM's state, if there is one, and those that do not count.
    fn choose_report(
        &self,
        values: &[String],
        is_current: impl Fn(&Report) -> bool,
    ) -> Result<(Option<Report>, IgnoredReports)> {
        let values = &values[..values.len().min(MOST_REPORTS)];
        let mut all: Vec<_> = values.iter().filter_map(|value| reports::parse(value)).collect();
        let mut ignored =
            IgnoredReports { unreadable: all.len() < values.len(), ..IgnoredReports::default() };
        all.sort_by_key(|report| report.started_at_ms);
        // Another bundle's report can show that the VM has rebooted since.
        let last_boot = all.iter().rfind(|it| is_current(it)).map(|it| it.boot_id.clone());
        let mut latest = BTreeMap::new();
        for report in all {
            if !is_current(&report) || Some(&report.boot_id) != last_boot.as_ref() {
                ignored.earlier_boot = true;
            } else if self.expected.accepts(&report)? {
                latest.insert(report.digest, report);
            } else {
                ignored.other_bundles.push(report);
            }
        }
        let current = Vec::from_iter(latest.values());
        if ignored.other_bundles.iter().any(|other| self.expected.is_behind(other, &current)) {
            return Ok((None, ignored));
        }
        // A VM can run several roles of one name, and the worst of them counts.
        Ok((latest.into_values().min_by_key(|report| NodeState::from(report.state)), ignored))
    }
}

/// A VM's guest attributes, or why it gave no answer. It fails where no VM would answer this caller.
pub(super) fn answer_of(asked: Result<Vec<String>>) -> Result<Result<Vec<String>, String>> {
    let error = match asked {
        Ok(values) => return Ok(Ok(values)),
        Err(error) => error,
    };
    match error.downcast_ref::<ApiError>() {
        Some(refusal) if is_about_the_caller(refusal) => {
            Err(error.context("cannot read guest attributes"))
        }
        // The VM is not ready, or has them off.
        Some(refusal) if matches!(refusal.status, 400 | 403 | 412) && !refusal.may_pass() => {
            Ok(Ok(Vec::new()))
        }
        _ => Ok(Err(format!("asking it failed: {}", error.root_cause()))),
    }
}

fn is_about_the_caller(refusal: &ApiError) -> bool {
    let message = refusal.message.to_lowercase();
    refusal.status == 401
        || refusal.code() == codes::SERVICE_PERIMETER
        || (refusal.status == 403 && (message.contains("permission") || message.contains("scope")))
}

fn silent(name: &str, zone: &str, cause: String) -> Node {
    let (name, zone) = (name.to_owned(), zone.to_owned());
    Node { name, zone, state: NodeState::Silent, cause: Some(cause), report: None, is_down: false }
}

fn mark_gone(node: &mut Node) {
    if !matches!(node.state, NodeState::Succeeded | NodeState::Failed) {
        node.state = NodeState::Silent;
        node.cause = Some("the VM was deleted before it finished".into());
    }
    node.is_down = true;
}
