//! An inspection as one self-contained page.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::inspect::{FileInfo, Inspection};
use super::nested::WithNested;
use crate::templates::{render, template};
use crate::text::{printable, printable_lines};

pub fn page(all: &WithNested) -> Result<String> {
    let nested = all.nested.iter().zip(1..).map(|(nested, number)| {
        let values = nested.inspection.as_ref().map(bundle_values);
        let mut values = values.unwrap_or_else(|| json!({"failure": nested.failure()}));
        (values["heading"], values["prefix"]) =
            (nested.heading().into(), format!("n{number}-").into());
        values
    });
    let bundles = Value::from_iter([bundle_values(&all.outermost)].into_iter().chain(nested));
    let values = json!({"name": all.outermost.bundle.to_string(), "bundles": bundles});
    render(template!("inspect.html.tera"), &values)
}

fn bundle_values(inspection: &Inspection) -> Value {
    let numbers: HashMap<_, _> = inspection.steps.iter().map(|step| &step.id).zip(1..).collect();
    let mut files: HashMap<_, Vec<_>> = HashMap::new();
    for file in &inspection.files {
        files.entry(&file.step).or_default().push(file_values(inspection, file));
    }
    let steps = inspection.steps.iter().map(|step| {
        json!({
            "id": printable(&step.id),
            "summary": printable(&step.summary),
            "details": printable_all(&step.details),
            "files": files.remove(&step.id).unwrap_or_default(),
        })
    });
    let findings = inspection.findings.iter().map(|finding| {
        json!({
            "title": finding.title,
            "why": finding.why,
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
        "packages": printable_all(&inspection.packages),
        "pinned": printable_all(&Vec::from_iter(inspection.pinned.iter().map(|it| it.line()))),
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
