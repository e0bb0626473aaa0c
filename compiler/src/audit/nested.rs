//! A bundle with those whose stubs it runs, and with those that its spec gives for other roles.

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Digest, Manifest};
use serde::Serialize;

use super::Bundle;
use super::findings::{Finding, Kind, Unread};
use super::inspect::{Inspection, inspect};
use super::recorded::coverage::Coverage;
use super::search::CarriedStub;
use super::subject::Subject;
use crate::console::warning;
use crate::store::Store;
use crate::text::printable;

/// Bounds the work that a stranger's bundle can cause.
const MOST_BUNDLES: usize = 200;

/// A bundle with all that it runs, at any depth.
#[derive(Serialize)]
pub struct WithNested {
    #[serde(flatten)]
    pub outermost: Inspection,
    /// Each bundle once, before those inside it.
    pub nested: Vec<Nested>,
    /// For each other role of a spec, and for the boots of an image: the steps that it adds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<WithNested>,
}

#[derive(Serialize)]
pub struct Nested {
    /// The steps that lead to it, from the outermost bundle's on.
    pub inside: Vec<String>,
    pub inspection: Option<Inspection>,
    /// Why there is no inspection.
    pub error: Option<String>,
}

impl WithNested {
    pub fn of(subject: &Subject) -> Result<Self> {
        let bundle = subject.open()?;
        let mut report = Self::of_bundle(&bundle, None)?;
        for variant in subject.other_variants() {
            let other = subject.variant(&variant)?;
            report.roles.push(Self::of_bundle(&other.open()?, Some(bundle.manifest()))?);
        }
        for (entry, reason) in &subject.accepted_findings() {
            if report.accept(entry, reason) == 0 {
                let (name, entry) = (&bundle.manifest().bundle, printable(entry));
                warning!("`accepted_findings` of {name} has `{entry}`, which is no finding");
            }
        }
        Ok(report)
    }

    fn of_bundle(bundle: &Bundle, main: Option<&Manifest>) -> Result<Self> {
        let mut follower = Follower::default();
        let outermost = follower.follow_all(inspect(bundle, main)?, &[], None);
        Ok(Self { outermost, nested: follower.nested, roles: Vec::new() })
    }

    /// Returns how many findings the entry means.
    fn accept(&mut self, entry: &str, reason: &str) -> usize {
        let inner = self.nested.iter_mut().filter_map(|nested| nested.inspection.as_mut());
        let findings = inner.chain([&mut self.outermost]).flat_map(|found| &mut found.findings);
        let mut count = 0;
        for finding in findings.filter(|finding| finding.is_meant_by(entry)) {
            finding.accepted = Some(reason.to_owned());
            count += 1;
        }
        count + self.roles.iter_mut().map(|role| role.accept(entry, reason)).sum::<usize>()
    }

    /// For one of [`Self::roles`].
    pub fn heading(&self) -> String {
        match &self.outermost.bundle.role {
            Some(role) => format!("What the role {} adds", printable(role)),
            None => "What a boot adds".to_owned(),
        }
    }

    pub fn text(&self) -> String {
        let nested = self.nested.iter().map(|nested| {
            let body = match &nested.inspection {
                Some(inspection) => inspection.text(),
                None => format!("{}\n", nested.failure()),
            };
            format!("\n== {}\n{body}", nested.heading())
        });
        let roles =
            self.roles.iter().map(|role| format!("\n== {}\n{}", role.heading(), role.text()));
        self.outermost.text() + &nested.chain(roles).collect::<String>()
    }
}

impl Nested {
    pub fn heading(&self) -> String {
        format!("The bundle inside {}", printable(&self.inside.join(" > ")))
    }

    pub fn failure(&self) -> String {
        format!("It was not inspected: {}", printable(self.error.as_deref().unwrap_or_default()))
    }
}

#[derive(Default)]
struct Follower {
    nested: Vec<Nested>,
    /// The digests of the stubs that were found to be the signed ones.
    shown: HashSet<Digest>,
}

impl Follower {
    fn follow_all(
        &mut self,
        mut inspection: Inspection,
        inside: &[String],
        outer: Option<Coverage>,
    ) -> Inspection {
        let own = inspection.manifest.script_downloads.as_ref();
        let coverage = own.map_or(outer, Coverage::of);
        let mut stubs = std::mem::take(&mut inspection.stubs);
        for CarriedStub { step, stub, .. } in &stubs {
            if !self.shown.contains(&stub.digest()) {
                let inherited = coverage.as_ref().map(|coverage| coverage.inside(step));
                self.follow(stub, [inside, std::slice::from_ref(step)].concat(), inherited);
            }
        }
        stubs.retain(|carried| self.shown.contains(&carried.stub.digest()));
        account_for_stubs(&mut inspection, &stubs);
        if let Some(coverage) = &coverage {
            inspection.account_for(coverage);
        }
        inspection
    }

    fn follow(&mut self, stub: &Stub, inside: Vec<String>, outer: Option<Coverage>) {
        let at = self.nested.len();
        self.nested.push(Nested { inside: inside.clone(), inspection: None, error: None });
        let open = || {
            anyhow::ensure!(at < MOST_BUNDLES, "only the first {MOST_BUNDLES} nested bundles are");
            let store = Store::open(&stub.store)?;
            let bundle = Bundle::open(&store, stub.pins.manifest, Some(&stub.pins.key))?;
            bundle.check_given_stub(stub.text.as_bytes())?;
            Ok(self.follow_all(inspect(&bundle, None)?, &inside, outer))
        };
        match open() {
            Ok(inspection) => {
                self.shown.insert(stub.digest());
                self.nested[at].inspection = Some(inspection);
            }
            Err(error) => self.nested[at].error = Some(format!("{error:#}")),
        }
    }
}

/// A signed stub fetches only what it pins, so its `curl` is no finding. Any stub that was not
/// followed, such as one inside a script, runs what nobody has looked at.
fn account_for_stubs(inspection: &mut Inspection, followed: &[CarriedStub]) {
    let is_followed = |step: &Option<String>, file: &Option<String>| {
        let place = (step.as_ref(), file.as_ref());
        followed.iter().any(|carried| place == (Some(&carried.step), Some(&carried.path)))
    };
    inspection.unpinned.retain(|download| !is_followed(&download.step, &download.file));
    let findings = &mut inspection.findings;
    findings.retain(|found| found.kind != Kind::Download || !is_followed(&found.step, &found.file));
    let unread = |stub: &Finding| {
        let is_unread = stub.kind == Kind::NestedBundle && !is_followed(&stub.step, &stub.file);
        let step = stub.step.as_deref().filter(|_| is_unread)?;
        let unread = Finding::unread(Unread::NestedBundle, step, stub.file.as_deref());
        Some(Finding { line: stub.line, task_line: stub.task_line, ..unread })
    };
    let unread: Vec<_> = findings.iter().filter_map(unread).collect();
    findings.extend(unread);
}
