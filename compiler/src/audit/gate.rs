//! Findings as a pull request needs them: pass or fail, and in SARIF.

use bootpack_bundle::Step;

pub use super::findings::Level;
use super::nested::WithNested;
use crate::sarif::SarifResult;
use crate::spec::Spec;

impl WithNested {
    /// How many findings of that level or above are not accepted. A nested bundle that could not be
    /// inspected counts as a warning.
    pub fn count_from(&self, least: Level) -> usize {
        let open = self.findings().filter(|(_, it)| it.level >= least && it.accepted.is_none());
        let unseen = self.nested.iter().filter(|it| it.error.is_some() && least <= Level::Warning);
        open.count() + unseen.count()
    }

    /// Each finding points at its runner in `spec`, or else at the start of `file`.
    pub fn sarif_results(&self, file: &str, spec: Option<&Spec>) -> Vec<SarifResult> {
        let line_of = |step: &str| {
            let (lines, runner) = (&spec?.review.lines, step.strip_prefix(Step::RUNNER_PREFIX)?);
            lines.get(runner).or_else(|| lines.get(runner.split('#').next()?)).copied()
        };
        let results = self.findings().map(|(step, finding)| SarifResult {
            rule: finding.kind.name(),
            rule_title: finding.title.to_owned(),
            level: serde_json::json!(finding.level),
            message: format!("{} ({}). {}", finding.title, finding.place(), finding.why),
            file: file.to_owned(),
            line: step.and_then(line_of).unwrap_or(1),
            column: 1,
            accepted: finding.accepted.clone(),
        });
        results.collect()
    }
}
