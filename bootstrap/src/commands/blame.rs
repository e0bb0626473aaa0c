//! `bootpack-vm blame`.

use std::cmp::Reverse;

use anyhow::Result;
use bootpack_bundle::report::Report;

use super::{WhichBundle, emit, emit_json, outcome_word, plain, title};
use crate::clock;
use crate::journal::Run;

const BAR_WIDTH: u64 = 24;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: WhichBundle,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let mut reports: Vec<_> = args.which.latest_runs()?.into_iter().map(Run::into_report).collect();
    for run in &mut reports {
        run.steps.sort_by_key(|step| Reverse(step.duration_ms));
    }
    if args.json {
        emit_json(&reports)
    } else {
        emit(reports.iter().map(render).collect::<Vec<_>>().join("\n"))
    }
}

fn render(report: &Report) -> String {
    let slowest = report.steps.first().map_or(0, |step| step.duration_ms).max(1);
    let first_step_ms =
        report.steps.iter().map(|step| step.start_ms).min().unwrap_or(report.duration_ms);
    let (total, before) = (clock::readable(report.duration_ms), clock::readable(first_step_ms));
    let mut text = format!("{}: {total}, of which {before} before the first step\n", title(report));
    for step in &report.steps {
        let bar = "█".repeat(step.duration_ms.saturating_mul(BAR_WIDTH).div_ceil(slowest) as usize);
        let (took, outcome, width) =
            (clock::readable(step.duration_ms), outcome_word(step.outcome), BAR_WIDTH as usize);
        let name = match step.detail.as_deref().and_then(|detail| detail.split(':').next()) {
            Some(line) if line.starts_with("line ") => plain(&format!("{} ({line})", step.id)),
            _ => plain(&step.id),
        };
        text += &format!("{took:>11}  {bar:<width$}  {outcome:<11}  {name}\n");
    }
    text
}
