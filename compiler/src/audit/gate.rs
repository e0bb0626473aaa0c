//! Findings as a pull request needs them: pass or fail, and in SARIF.

use std::collections::HashSet;

use super::findings::Finding;
pub use super::findings::Level;
use super::nested::WithNested;
use super::places::{self, Place};
use crate::sarif::SarifResult;
use crate::spec::Spec;

impl WithNested {
    /// Each finding that is not accepted, with the role that has it and the finding to point at:
    /// itself, or for one of a nested bundle the stub that runs that bundle.
    fn open_findings(&self) -> Vec<(Option<&str>, &Finding, &Finding)> {
        let role = self.outermost.bundle.role.as_deref();
        let own = &self.outermost.findings;
        let mut found: Vec<_> = own.iter().map(|finding| (role, finding, finding)).collect();
        for nested in &self.nested {
            let stub = own.iter().find(|finding| finding.is_stub_of(&nested.inside[0]));
            let inner = nested.inspection.iter().flat_map(|inspection| &inspection.findings);
            found.extend(inner.map(|finding| (role, finding, stub.unwrap_or(finding))));
        }
        found.retain(|(_, finding, _)| finding.accepted.is_none());
        found.extend(self.roles.iter().flat_map(Self::open_findings));
        found
    }

    /// How many findings of that level or above are not accepted.
    pub fn count_from(&self, least: Level) -> usize {
        self.open_findings().iter().filter(|(_, finding, _)| finding.level >= least).count()
    }

    /// `file` holds `spec`. Without one, every result points at the start of `file`.
    pub fn sarif_results(&self, file: &str, spec: Option<&Spec>) -> Vec<SarifResult> {
        let results = self.open_findings().into_iter().map(|(role, finding, shown_at)| {
            let place = spec.map(|spec| places::of(shown_at, spec, role));
            let Place { source, line } = place.unwrap_or_default();
            SarifResult {
                rule: finding.kind.name(),
                rule_title: finding.title.to_owned(),
                rule_help: finding.kind.title_and_why().1.to_owned(),
                level: serde_json::json!(finding.level),
                message: format!("{} ({}). {}", finding.title, finding.place(), finding.why),
                file: source.unwrap_or(file.to_owned()),
                line,
                column: 1,
            }
        });
        // A runner can have several roles.
        let mut seen = HashSet::new();
        results.filter(|result| seen.insert((result.message.clone(), result.line))).collect()
    }
}
