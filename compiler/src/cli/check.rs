//! `bootpack check`: every problem of a spec, in one run.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::spec::{Checked, Severity, SpecArgs};
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Print the problems as JSON on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    spec: SpecArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Checked { report, modules } = args.spec.check()?;
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    if args.json {
        let (ok, problems) = (errors == 0, report.problems());
        super::print_json(&json!({ "ok": ok, "modules": modules, "problems": problems }))?;
    } else {
        report.print();
        let verdict = if errors == 0 { "ok".to_owned() } else { count(errors, "error") };
        let details = [(warnings, "warning"), (modules.len(), "module")].into_iter();
        let details = details.filter(|(number, _)| *number > 0);
        let details: String = details.map(|(n, noun)| format!(", {}", count(n, noun))).collect();
        super::print(format!("{}: {verdict}{details}\n", args.spec.spec.display()))?;
    }
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
