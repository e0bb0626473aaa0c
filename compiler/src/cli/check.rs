//! `bootpack check`: every problem of a spec, in one run.

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::BundleStage;
use serde::Serialize;
use serde_json::json;

use crate::console::{note, print_to_stderr};
use crate::lower;
use crate::sarif::{self, SarifResult};
use crate::spec::{Checked, Delivery, Recorded, Report, Severity, Spec, SpecArgs, codes};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Print the problems as JSON on standard output
    #[arg(long)]
    json: bool,
    /// Print the problems as SARIF on standard output
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    spec: SpecArgs,
}

/// What `compile_playbooks` would do for an author who has not set it.
#[derive(Serialize)]
struct Compilable {
    would_compile: usize,
    total: usize,
}

impl Compilable {
    /// Nothing without playbooks. It is only advice, so a spec that cannot be lowered is left out.
    fn among(specs: &[(Option<String>, Spec)]) -> Option<Self> {
        let verdicts: Vec<_> = specs
            .iter()
            .flat_map(|(_, spec)| lower::verdicts_if_compiled(spec))
            .flatten()
            .collect();
        let would_compile = verdicts.iter().filter(|verdict| verdict.compiled).count();
        (!verdicts.is_empty()).then_some(Self { would_compile, total: verdicts.len() })
    }
}

#[derive(Serialize)]
struct Age<'a> {
    bundle_name: &'a str,
    role: Option<&'a str>,
    stage: BundleStage,
    image: String,
    recorded_at: &'a str,
    age_days: Option<u64>,
}

impl<'a> Age<'a> {
    fn of(recorded: &'a Recorded) -> Self {
        Self {
            bundle_name: &recorded.bundle_name,
            role: recorded.role.as_deref(),
            stage: recorded.stage,
            image: recorded.recording.image.to_string(),
            recorded_at: &recorded.recording.recorded_at,
            age_days: recorded.age(),
        }
    }

    fn sentence(&self) -> String {
        let Self { bundle_name, image, recorded_at, .. } = self;
        let role = self.role.map(|role| format!("@{role}")).unwrap_or_default();
        let age = self.age_days.map(|days| format!(", {} ago", count(days as usize, "day")));
        format!(
            "{bundle_name}{role} was recorded on {image} at {recorded_at}{}",
            age.unwrap_or_default()
        )
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Checked { report, modules, undecided, deliveries, recordings } =
        args.spec.check(lower::remotes_of_tasks)?;
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let playbooks = if errors == 0 { Compilable::among(&undecided) } else { None };
    let ok = errors == 0 && !(args.strict && warnings > 0);
    if args.sarif {
        super::print_json(&sarif::log(&sarif_results(&report)))?;
    } else if args.json {
        let problems = report.problems();
        let mut result = json!({ "ok": ok, "modules": modules, "problems": problems });
        if let Some(playbooks) = playbooks {
            result["playbooks"] = json!(playbooks);
        }
        if !deliveries.is_empty() {
            result["deliveries"] = json!(deliveries);
        }
        if !recordings.is_empty() {
            result["recordings"] = json!(Vec::from_iter(recordings.iter().map(Age::of)));
        }
        super::print_json(&result)?;
    } else {
        report.print();
        print_to_stderr(Delivery::text(&deliveries));
        for recorded in &recordings {
            note!("note: {}", printable(&Age::of(recorded).sentence()));
        }
        if let Some(Compilable { would_compile, total }) = playbooks {
            note!(
                "note: {would_compile} of {} would compile into steps that need no Ansible: set \
                 `compile_playbooks: true`, and `bootpack plan` says which",
                count(total, "playbook")
            );
        }
        let verdict = match (ok, errors) {
            (true, _) => "ok".to_owned(),
            (false, 0) => "not ok with --strict".to_owned(),
            (false, _) => count(errors, "error"),
        };
        let details = [(warnings, "warning"), (modules.len(), "module")].into_iter();
        let details = details.filter(|(number, _)| *number > 0);
        let details: String = details.map(|(n, noun)| format!(", {}", count(n, noun))).collect();
        super::print(format!("{}: {verdict}{details}\n", args.spec.spec.display()))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn sarif_results(report: &Report) -> Vec<SarifResult> {
    let meaning = |name: &str| {
        codes::ALL.iter().find(|code| code.name == name).map_or("", |code| code.meaning)
    };
    let results = report.problems().into_iter().map(|problem| SarifResult {
        rule: problem.code.to_owned(),
        rule_title: problem.code.replace('-', " "),
        rule_help: meaning(problem.code).to_owned(),
        level: json!(problem.severity),
        message: [Some(problem.message), problem.hint]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n"),
        file: problem.file.to_owned(),
        line: problem.line,
        column: problem.column,
    });
    results.collect()
}
