//! Steps in words, for `plan`, `inspect` and `diff`.

use std::fmt::Write;

use bootpack_bundle::stub::without_proxy_passwords;
use bootpack_bundle::{Arg, Digest, OnFailure, OsFamily, RunPolicy, Step, StepStage};
use serde::Serialize;

use super::step_kinds::{StepFacts, one_line};
use crate::text::printable;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Description {
    pub id: String,
    /// Of a task, in its playbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub fingerprint: Digest,
    /// What the step does, in one line.
    pub summary: String,
    /// Everything else that bears on it, but for the content of files.
    pub details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<Arg>>,
}

pub fn step(step: &Step) -> Description {
    let StepFacts { summary, mut details, argv, .. } = StepFacts::of_step(step);
    details.extend(conditions_and_policy(step));
    // A task or a variable can hold another bundle's stub.
    let summary = without_proxy_passwords(&summary);
    let details = details.iter().map(|detail| without_proxy_passwords(detail)).collect();
    let shown = |arg: &Arg| match arg {
        Arg::Literal(word) => Arg::Literal(without_proxy_passwords(word)),
        Arg::Expand { expand } => Arg::Expand { expand: without_proxy_passwords(expand) },
    };
    let argv = argv.map(|argv| argv.iter().map(shown).collect());
    let (id, line) = (step.id.clone(), step.action.task().map(|task| task.line));
    Description { id, line, fingerprint: step.fingerprint(), summary, details, argv }
}

/// A numbered list, safe to print on a terminal.
pub fn list(steps: &[Description]) -> String {
    let width = steps.len().to_string().len();
    let mut text = String::new();
    for (number, step) in (1..).zip(steps) {
        let _ = writeln!(text, "{number:>width$}. {}", printable(&step.id));
        for line in [&step.summary].into_iter().chain(&step.details) {
            let _ = writeln!(text, "{:width$}    {}", "", printable(line));
        }
    }
    text
}

/// Empty where every value is the real one.
pub fn placeholders(sentences: &[String]) -> String {
    let lines: String = sentences.iter().map(|it| format!("  {}\n", printable(it))).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("\nPlaceholders, which `publish` refuses\n{lines}")
    }
}

/// When the step runs, and what follows it.
fn conditions_and_policy(step: &Step) -> Option<String> {
    let policy = &step.policy;
    let duration = |seconds| humantime::format_duration(std::time::Duration::from_secs(seconds));
    one_line([
        step.when.os_family.map(|family| match family {
            OsFamily::Debian => "only on Debian and Ubuntu".to_owned(),
            OsFamily::Rhel => "only on RHEL and Rocky".to_owned(),
        }),
        step.when.arch.map(|arch| format!("only on {arch}")),
        (policy.run == RunPolicy::Once || policy.reboot).then(|| "once per VM".to_owned()),
        step.is_check().then(|| "health check".to_owned()),
        match policy.stage {
            StepStage::Any => None,
            StepStage::Image => Some("baked into images".to_owned()),
            StepStage::Boot => Some("never in an image build".to_owned()),
        },
        policy.timeout_seconds.map(|seconds| format!("timeout {}", duration(seconds))),
        (policy.retries > 0).then(|| format!("retries {}", policy.retries)),
        (policy.on_failure == OnFailure::Continue).then(|| "continues on failure".to_owned()),
        policy.reboot.then(|| "then reboots".to_owned()),
    ])
}
