//! The bundles whose stubs another bundle runs.

use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Digest, Step};
use serde::Serialize;

use super::Bundle;
use super::findings::{Finding, Kind};
use super::inspect::{Inspection, inspect};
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
    pub fn of(bundle: &Bundle) -> Result<Self> {
        let mut follower = Follower::default();
        let mut outermost = follower.inspect(bundle, &[])?;
        let accepted = bundle.spec.iter().flat_map(|spec| &spec.review.accepted_findings);
        for (entry, reason) in accepted {
            let inner = follower.nested.iter_mut().filter_map(|it| it.inspection.as_mut());
            let findings =
                outermost.findings.iter_mut().chain(inner.flat_map(|it| &mut it.findings));
            let mut meant = findings.filter(|it| it.is_meant_by(entry)).peekable();
            if meant.peek().is_none() {
                let (name, entry) = (&bundle.manifest().bundle, printable(entry));
                warning!("`accepted_findings` of {name} has `{entry}`, which is no finding");
            }
            meant.for_each(|finding| finding.accepted = Some(reason.clone()));
        }
        Ok(Self { outermost, nested: follower.nested })
    }

    /// Each finding at any depth, with the outermost bundle's step that it lies in.
    pub fn findings(&self) -> impl Iterator<Item = (Option<&str>, &Finding)> {
        let own = self.outermost.findings.iter().map(|it| (it.step.as_deref(), it));
        let nested =
            self.nested.iter().filter_map(|it| Some((it.inside.first()?, it.inspection.as_ref()?)));
        own.chain(
            nested.flat_map(|(step, inner)| {
                inner.findings.iter().map(|it| (Some(step.as_str()), it))
            }),
        )
    }

    pub fn text(&self) -> String {
        let nested = self.nested.iter().map(|nested| {
            let body = match &nested.inspection {
                Some(inspection) => inspection.text(),
                None => format!("{}\n", nested.failure()),
            };
            format!("\n== {}\n{body}", nested.heading())
        });
        self.outermost.text() + &nested.collect::<String>()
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
    fn inspect(&mut self, bundle: &Bundle, inside: &[String]) -> Result<Inspection> {
        let mut inspection = inspect(bundle)?;
        for step in &bundle.manifest().steps {
            let Some(stub) = step.nested_stub() else { continue };
            if !self.shown.contains(&stub.digest()) {
                self.follow(&stub, [inside, std::slice::from_ref(&step.id)].concat());
            }
            if self.shown.contains(&stub.digest()) {
                forget_what_the_stub_does(&mut inspection, step);
            }
        }
        Ok(inspection)
    }

    fn follow(&mut self, stub: &Stub, inside: Vec<String>) {
        let at = self.nested.len();
        self.nested.push(Nested { inside: inside.clone(), inspection: None, error: None });
        let mut open = || {
            anyhow::ensure!(at < MOST_BUNDLES, "only the first {MOST_BUNDLES} nested bundles are");
            let store = Store::open(&stub.store)?;
            let bundle = Bundle::open(&store, stub.pins.manifest, Some(&stub.pins.key))?;
            bundle.check_given_stub(stub.text.as_bytes())?;
            self.inspect(&bundle, &inside)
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

/// A signed stub fetches only what it pins, so its `curl` is no finding.
fn forget_what_the_stub_does(inspection: &mut Inspection, step: &Step) {
    let is_elsewhere = |found: &Option<String>| found.as_ref() != Some(&step.id);
    let is_download = |kind| matches!(kind, Kind::Download | Kind::PipedDownload);
    inspection.findings.retain(|it| is_elsewhere(&it.step) || !is_download(it.kind));
    inspection.unpinned.retain(|it| is_elsewhere(&it.step));
}
