//! An inspection as one self-contained page.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use bootpack_bundle::Step;
use serde_json::{Value, json};

use super::inspect::{FileInfo, Inspection};
use super::nested::WithNested;
use crate::templates::{render, template};
use crate::text::{printable, printable_lines};

/// `reports` are those of one bundle, or of a blueprint's modules.
pub fn page(reports: &[WithNested]) -> Result<String> {
    let mut bundles = Vec::new();
    for report in reports {
        add_bundles(report, None, &mut bundles);
    }
    for (number, values) in bundles.iter_mut().enumerate().skip(1) {
        values["prefix"] = format!("n{number}-").into();
        if values["heading"].is_null() {
            values["heading"] = "The next module".into();
        }
    }
    let first = &reports[0].outermost;
    let values =
        json!({"name": first.bundle.to_string(), "published": first.published, "bundles": bundles});
    render(template!("inspect.html.tera"), &values)
}

fn add_bundles(report: &WithNested, heading: Option<String>, bundles: &mut Vec<Value>) {
    let mut values = bundle_values(&report.outermost);
    if let Some(heading) = heading {
        values["heading"] = heading.into();
    }
    bundles.push(values);
    for nested in &report.nested {
        let values = nested.inspection.as_ref().map(bundle_values);
        let mut values = values.unwrap_or_else(|| json!({"failure": nested.failure()}));
        values["heading"] = nested.heading().into();
        bundles.push(values);
    }
    for role in &report.roles {
        add_bundles(role, Some(role.heading()), bundles);
    }
}

fn bundle_values(inspection: &Inspection) -> Value {
    let numbers: HashMap<_, _> = inspection.steps.iter().map(|step| &step.id).zip(1..).collect();
    let mut files: HashMap<_, Vec<_>> = HashMap::new();
    for file in &inspection.files {
        files.entry(&file.step).or_default().push(file_values(inspection, file));
    }
    let flagged: HashSet<_> =
        inspection.findings.iter().filter_map(|it| it.step.as_ref()).collect();
    let steps = inspection.steps.iter().zip(1..).map(|(step, number)| {
        json!({
            "number": number,
            "built_in": !step.id.starts_with(Step::RUNNER_PREFIX),
            "flagged": flagged.contains(&step.id),
            "id": printable(&step.id),
            "summary": printable(&step.summary),
            "details": printable_all(&step.details),
            "files": files.remove(&step.id).unwrap_or_default(),
        })
    });
    let findings = inspection.findings.iter().map(|finding| {
        json!({
            "title": finding.title,
            "why": printable(&finding.comment()),
            "place": printable(&finding.place()),
            "step": finding.step.as_ref().and_then(|id| numbers.get(id)).unwrap_or(&0),
        })
    });
    let facts = inspection.facts().into_iter();
    json!({
        "name": inspection.bundle.to_string(),
        "prefix": "",
        "facts": Value::from_iter(facts.map(|(label, value)| json!({"label": label, "value": printable(&value)}))),
        "findings": Value::from_iter(findings),
        "steps": Value::from_iter(steps),
        "built_in": inspection.steps.iter().filter(|it| !it.id.starts_with(Step::RUNNER_PREFIX)).count(),
        "placeholders": printable_all(&inspection.placeholders),
        "left_out": printable_all(&inspection.left_out),
        "packages": printable_all(&inspection.packages),
        "pinned": printable_all(&Vec::from_iter(inspection.pinned.iter().map(|it| it.line()))),
        "recorded": printable_all(&Vec::from_iter(inspection.recorded.iter().map(|download| download.line()))),
        "unpinned": printable_all(&Vec::from_iter(inspection.unpinned.iter().map(|it| it.line()))),
        "urls": printable_all(&inspection.urls),
    })
}

fn file_values(inspection: &Inspection, file: &FileInfo) -> Value {
    let flagged = |number: usize| {
        inspection.findings.iter().any(|finding| {
            finding.line == Some(number)
                && finding.file.as_ref() == Some(&file.path)
                && finding.step.as_ref() == Some(&file.step)
        })
    };
    let text = printable_lines(file.text.as_deref().unwrap_or_default());
    let lines = text
        .lines()
        .zip(1..)
        .map(|(text, number)| json!({"text": text, "flagged": flagged(number)}));
    json!({
        "path": printable(&file.path),
        "summary": printable(&file.summary),
        "sha256": file.sha256,
        "shown": file.text.is_some(),
        "lines": Value::from_iter(lines),
    })
}

fn printable_all<'a>(texts: impl IntoIterator<Item = &'a String>) -> Value {
    texts.into_iter().map(|text| printable(text)).collect()
}
