//! The findings of a compiled playbook.
//!
//! Both its text and its tasks are searched. A finding in the text stays unless the task on that
//! line accounts for it, so compiling a playbook loses none.

use std::collections::{BTreeMap, HashMap, HashSet};

use bootpack_bundle::Step;

use super::findings::{Finding, Kind};
use super::step_kinds::StepFacts;

pub fn drop_accounted_for(findings: &mut Vec<Finding>, steps: &[Step]) {
    // By playbook and line. A task has a step for each form that it takes on different systems.
    let mut tasks = HashMap::<String, BTreeMap<usize, Vec<&Step>>>::new();
    for (step, task) in steps.iter().filter_map(|step| Some((step, step.action.task()?))) {
        let lines = tasks.entry(task.playbook_step()).or_default();
        lines.entry(task.line as usize).or_default().push(step);
    }
    let found: HashSet<_> =
        findings.iter().filter_map(|finding| Some((finding.step.clone()?, finding.kind))).collect();
    let is_accounted_for = |finding: &Finding| {
        let (_, forms) = tasks.get(finding.step.as_ref()?)?.range(..=finding.line?).next_back()?;
        let kind = finding.kind;
        let accounts =
            |form: &&Step| found.contains(&(form.id.clone(), kind)) || settles(form, kind);
        Some(forms.iter().any(accounts))
    };
    findings.retain(|finding| {
        // These two lie in the text itself, whatever runs.
        matches!(finding.kind, Kind::Credential | Kind::HiddenCharacters)
            || is_accounted_for(finding) != Some(true)
    });
}

/// Whether the step shows that a pattern's match in its task's text is no risk.
fn settles(step: &Step, kind: Kind) -> bool {
    let never_runs = step.action.task().is_some_and(|task| task.operations.is_empty());
    let is_pinned = kind == Kind::Download && !step.origins.is_empty();
    let is_judged_by_its_mode = matches!(kind, Kind::SetId | Kind::WorldWritable)
        && !StepFacts::of(&step.action).modes.is_empty();
    never_runs || is_pinned || is_judged_by_its_mode
}
