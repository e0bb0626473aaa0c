//! What `bootpack nodes` shows: the bundle that each VM runs.

use std::fmt;

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::report::{NAMESPACE, Report};
use jiff::Timestamp;
use serde::Serialize;

use super::node::NodeState;
use super::silence::{self, IgnoredReports};
use super::watch::{self, Selection};
use super::{Expected, reports};
use crate::gcp::compute::{self, Instance, Metadata};
use crate::parallel;
use crate::text::{count, listed};

#[derive(Debug, Serialize)]
pub struct Inventory {
    /// `DEPLOYMENT/NAME`, or several with commas.
    bundle: String,
    #[serde(skip)]
    has_several_names: bool,
    #[serde(skip)]
    deployment: String,
    /// By name. A VM that runs several bundles has a row for each.
    nodes: Vec<Row>,
    unreachable_zones: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Row {
    name: String,
    zone: String,
    state: NodeState,
    bundle_name: Option<String>,
    digest: Option<Digest>,
    role: Option<String>,
    /// The step that is running or that failed.
    step: Option<String>,
    started_at: Option<Timestamp>,
    /// Since the run began.
    age_seconds: Option<u64>,
    /// Whether no bundle of its role was stored later.
    latest: Option<bool>,
    /// Whether it is the bundle that the target names, if the target names one.
    matches_target: Option<bool>,
    /// The likely cause of a silence.
    cause: Option<String>,
}

/// What the VMs' bundles are compared with.
pub struct Published {
    /// Each `DEPLOYMENT/NAME`.
    pub names: Vec<String>,
    /// The bundle that was stored last, for each role.
    pub latest: Vec<Digest>,
    /// The stub or spec that was given, if one was.
    pub target: Option<Expected>,
}

impl Inventory {
    pub fn take(selection: &Selection, deployment: &str, published: &Published) -> Result<Self> {
        let listing = selection.list(deployment)?;
        let project = compute::project_metadata(&selection.project).ok();
        let ask = |instance| published.rows(&selection.project, instance, project.as_ref());
        let rows = parallel::try_map(&listing.instances, watch::THREADS, ask)?;
        let mut nodes: Vec<_> = rows.into_iter().flatten().collect();
        for name in &selection.names {
            if nodes.iter().all(|row| row.name != *name) {
                nodes.push(Row::silent(name, "", "the project has no such VM".into()));
            }
        }
        Ok(Self {
            bundle: published.names.join(", "),
            has_several_names: published.names.len() > 1,
            deployment: deployment.to_owned(),
            nodes,
            unreachable_zones: listing.unreachable,
        })
    }
}

impl Published {
    fn rows(&self, project: &str, vm: &Instance, metadata: Option<&Metadata>) -> Result<Vec<Row>> {
        let silent = |cause| Ok(vec![Row::silent(&vm.name, vm.zone(), cause)]);
        let values = match watch::answer_of(compute::guest_attributes(project, vm, NAMESPACE))? {
            Ok(values) => values,
            Err(cause) => return silent(cause),
        };
        // Slurm runs no start-up script after a reboot, so an earlier boot's report still holds.
        let mut ignored = IgnoredReports::default();
        let mut rows = Vec::new();
        for value in values.iter().take(watch::MOST_REPORTS) {
            match reports::parse(value) {
                None => ignored.unreadable = true,
                Some(report) if report.instance_id != vm.id => ignored.earlier_boot = true,
                Some(report) if !self.names.contains(&report.bundle.store_folder()) => {
                    ignored.other_bundles.push(report);
                }
                Some(report) => rows.push(self.row(vm, report)?),
            }
        }
        if rows.is_empty() {
            return silent(silence::likely_cause(vm, metadata, &ignored, |_| false));
        }
        rows.sort_by_key(|row| (row.bundle_name.clone(), row.role.clone()));
        Ok(rows)
    }

    fn row(&self, vm: &Instance, report: Report) -> Result<Row> {
        let started_at = i64::try_from(report.started_at_ms).ok();
        let started_at = started_at.and_then(|ms| Timestamp::from_millisecond(ms).ok());
        let age = started_at.map(|time| Timestamp::now().duration_since(time).as_secs());
        let target = self.target.as_ref().filter(|target| target.shares_key(&report));
        Ok(Row {
            name: vm.name.clone(),
            zone: vm.zone().to_owned(),
            state: report.state.into(),
            bundle_name: Some(report.bundle.name.clone()),
            digest: Some(report.digest),
            started_at,
            age_seconds: age.map(|seconds| seconds.max(0).unsigned_abs()),
            // By the digest alone: a VM that could not read the manifest does not know its role.
            latest: Some(self.latest.contains(&report.digest)),
            matches_target: target.map(|target| target.accepts(&report)).transpose()?,
            cause: (vm.status != "RUNNING").then(|| format!("the VM is {}", vm.status)),
            role: report.bundle.role,
            step: report.step,
        })
    }
}

impl Row {
    fn silent(name: &str, zone: &str, cause: String) -> Self {
        Self {
            name: name.to_owned(),
            zone: zone.to_owned(),
            state: NodeState::Silent,
            bundle_name: None,
            digest: None,
            role: None,
            step: None,
            started_at: None,
            age_seconds: None,
            latest: None,
            matches_target: None,
            cause: Some(cause),
        }
    }

    fn cells(&self) -> [Option<String>; 9] {
        let yes_or_no = |answer: bool| if answer { "yes" } else { "no" }.to_owned();
        [
            Some(self.name.clone()),
            self.bundle_name.clone(),
            self.digest.map(|digest| digest.short().to_string()),
            self.role.clone(),
            Some(self.state.to_string()),
            self.age_seconds.map(age),
            self.latest.map(yes_or_no),
            self.matches_target.map(yes_or_no),
            Some(self.cause.clone().or(self.step.clone()).unwrap_or_default()),
        ]
    }
}

/// In its largest whole unit: "40 s", "3 h", "12 d".
fn age(seconds: u64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "min")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, "s"));
    format!("{} {unit}", seconds / size)
}

impl fmt::Display for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["VM", "NAME", "BUNDLE", "ROLE", "STATE", "AGE", "LATEST", "TARGET", ""];
        let rows: Vec<_> = self.nodes.iter().map(Row::cells).collect();
        let mut lines = vec![String::new(); rows.len() + 1];
        for (column, title) in titles.into_iter().enumerate() {
            let has_no_target = title == "TARGET" && rows.iter().all(|row| row[column].is_none());
            if has_no_target || title == "NAME" && !self.has_several_names {
                continue;
            }
            let cells = rows.iter().map(|row| row[column].as_deref().unwrap_or("-"));
            let cells: Vec<_> = [title].into_iter().chain(cells).collect();
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            lines.iter_mut().zip(cells).for_each(|(line, it)| *line += &format!("{it:width$}  "));
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", line.trim_end()))?;
        if !self.unreachable_zones.is_empty() {
            let zones = listed(&self.unreachable_zones);
            writeln!(f, "\nNo answer, so there may be more VMs: {zones}")?;
        }
        let those = |latest| self.nodes.iter().filter(|row| row.latest == latest).count();
        let vms = self.nodes.chunk_by(|a, b| (&a.name, &a.zone) == (&b.name, &b.zone)).count();
        writeln!(
            f,
            "\n{} of {}: {} on the bundle published last, {} on another, {} silent",
            count(vms, "VM"),
            self.bundle,
            those(Some(true)),
            those(Some(false)),
            those(None)
        )?;
        if self.nodes.is_empty() {
            writeln!(f, "{}", silence::why_no_vms(&self.deployment))?;
        }
        Ok(())
    }
}
